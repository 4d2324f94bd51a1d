package opcua

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gopcua/opcua/ua"

	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/site"
)

// nodeName is a node as a user names it. Its namespace is a URI, or else a number.
type nodeName struct {
	uri        string
	index      uint16
	identifier string // "s=Force"
}

func nodeNameType() site.Type[nodeName] { return site.Parsed("a node", parseNodeName) }

func parseNodeName(text string) (name nodeName, err error) {
	name.identifier = text
	namespace, rest, _ := strings.Cut(text, ";")
	if uri, ok := strings.CutPrefix(namespace, "nsu="); ok && uri != "" {
		name = nodeName{uri: uri, identifier: rest}
	}
	if number, ok := strings.CutPrefix(namespace, "ns="); ok {
		var index uint64
		index, err = strconv.ParseUint(number, 10, 16)
		name = nodeName{index: uint16(index), identifier: rest}
	}
	kind, value, _ := strings.Cut(name.identifier, "=")
	if err == nil {
		_, err = name.in(0)
	}
	if err != nil || value == "" || !slices.Contains([]string{"i", "s", "g", "b"}, kind) {
		return name, errors.New("write it as nsu=URI;s=NAME or ns=2;i=NUMBER, and in quotes")
	}
	return name, nil
}

func (n nodeName) given() bool { return n.identifier != "" }

func (n nodeName) String() string {
	switch {
	case n.uri != "":
		return "nsu=" + n.uri + ";" + n.identifier
	case n.index != 0:
		return fmt.Sprintf("ns=%d;%s", n.index, n.identifier)
	}
	return n.identifier
}

func (n nodeName) in(namespace int) (*ua.NodeID, error) {
	if name, isString := strings.CutPrefix(n.identifier, "s="); isString {
		return ua.NewStringNodeID(uint16(namespace), name), nil
	}
	return ua.ParseNodeID("ns=" + strconv.Itoa(namespace) + ";" + n.identifier)
}

// namespaces is a server's list of URIs, whose places are the numbers of its namespaces.
type namespaces []string

func (list namespaces) resolve(n nodeName) (*ua.NodeID, error) {
	if n.uri == "" {
		return n.in(int(n.index))
	}
	index := slices.Index(list, n.uri)
	if plain, err := url.PathUnescape(n.uri); index < 0 && err == nil { // a semicolon is written as %3B
		index = slices.Index(list, plain)
	}
	if index < 0 {
		return nil, fmt.Errorf("the server has no namespace %q%s", n.uri, diag.Suggest(n.uri, list))
	}
	return n.in(index)
}

// name returns a node's name by its namespace's URI, which outlasts its number.
func (list namespaces) name(node *ua.NodeID) string {
	text := node.String()
	index := int(node.Namespace())
	if index == 0 || index >= len(list) {
		return text
	}
	_, identifier, _ := strings.Cut(text, ";")
	return "nsu=" + strings.ReplaceAll(list[index], ";", "%3B") + ";" + identifier
}

// Package cluster owns the running of one site on several nodes. The work is
// divided into partitions. Each is a whole store on a replicated JetStream
// stream, with triggers and an outbox, and has one owner at a time. Sources hand
// their messages to the partition that their key names.
//
// Its invariants: a message is acknowledged only once a majority of the servers
// has it, a node that has lost a partition can write nothing more to it, and a
// node starts no request after its lease has run out.
package cluster

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/site"
)

const (
	defaultPort   = "6222"
	maxPartitions = 256
)

// Config is the cluster's part of sluice.yaml.
type Config struct {
	Name string
	// Servers leads to a NATS cluster. Without it the nodes form one with Peers.
	Servers                         []string
	Peers                           []string
	Listen, Advertise               string
	Username, Password, Credentials string
	TLS                             adapter.TLS
	Replicas, Partitions            int

	written *site.Node
}

// Section declares Config.
var Section = site.Section[Config]{
	Key:  "cluster",
	Doc:  "Makes this device one node of several that run the site together.",
	Type: configType,
}

func configType() site.Type[Config] {
	address := site.Parsed("an address", parseAddress)
	fields := []site.Field[Config]{
		site.Key(
			"name",
			site.Parsed("a name", parseName),
			func(c *Config) *string { return &c.Name },
			"The cluster's name, the same on all nodes: letters, digits, `_` and `-`. Each node is also in the group of that name.",
		).Required(),
		site.Key("peers", site.OneOrList(address), func(c *Config) *[]string { return &c.Peers },
			"The `host:port` of every node, this one included. Their embedded servers then form the NATS cluster.").OneOf("servers"),
		site.Key("servers", site.OneOrList(site.Parsed("a URL", parseServer)), func(c *Config) *[]string { return &c.Servers },
			"The `nats://` or `tls://` URLs of an existing NATS cluster with JetStream.").OneOf("servers"),
		site.Key("listen", address, func(c *Config) *string { return &c.Listen },
			"With `peers`: where this node listens for the others. The default is `0.0.0.0:6222`."),
		site.Key("advertise", address, func(c *Config) *string { return &c.Advertise },
			"With `peers`: where the others reach this node, if a router or a proxy is between."),
		site.Key(
			"username",
			site.String(),
			func(c *Config) *string { return &c.Username },
			"The user's name. With `peers` it is the same on all nodes, and the default is `sluice`.",
		),
		site.Key(
			"password",
			site.String(),
			func(c *Config) *string { return &c.Password },
			"The user's password. Peers off loopback need it or certificates, and encrypt their links with it.",
		).Secret(),
		site.Key(
			"credentials",
			site.DeviceFile("a file", nil),
			func(c *Config) *string { return &c.Credentials },
			"With `servers`: a NATS `.creds` file.",
		),
		site.Key("replicas", site.Int(1, 5), func(c *Config) *int { return &c.Replicas },
			"How many servers keep each stream. A majority of them must be up. It is read when the cluster first starts.").Default("3"),
		site.Key(
			"partitions",
			site.Int(1, maxPartitions),
			func(c *Config) *int { return &c.Partitions },
			"Into how many parts the work is divided, and so how many nodes can share it. "+
				"It is read when the cluster first starts. The default is the number of `peers`, or 3.",
		),
	}
	fields = append(fields, site.Inline(func(c *Config) *adapter.TLS { return &c.TLS }, adapter.TLSFields()...)...)
	return site.Object(
		"cluster",
		"Several nodes as one, on NATS JetStream. Each node needs a `device` name of its own.",
		fields...).Check(
		check,
	)
}

func parseName(name string) (string, error) {
	foreign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	}
	if name == "" || len(name) > 64 || strings.ContainsFunc(name, foreign) {
		return "", errors.New(`use up to 64 letters, digits, "_" and "-"`)
	}
	return name, nil
}

func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil && !strings.Contains(text, ":") {
		host, port, err = text, defaultPort, nil
	}
	if n, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil || n == 0 || text == "" || strings.ContainsAny(host, "/@ ") {
		return "", errors.New("write a host and a port, as in 10.0.0.1:" + defaultPort)
	}
	return net.JoinHostPort(host, strings.TrimLeft(port, "0")), nil
}

func parseServer(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme):
		return "", errors.New("write it as nats://host:4222 or tls://host:4222")
	case u.User != nil:
		return "", errors.New("give the user and the password as keys of their own, so that they stay out of logs")
	}
	return text, nil
}

func check(d *site.Decoder, n *site.Node, c *Config) {
	c.written = n
	if errLeftOut != nil {
		d.Errorf(n.Pos, "%w", errLeftOut)
		return
	}
	if c.TLS.Key != "" && c.TLS.Cert == "" {
		d.Errorf(n.PosOf("key"), "a key needs its cert")
	}
	switch {
	case n.Get("peers") != nil:
		checkPeers(d, n, c)
	case n.Get("servers") != nil && len(c.Servers) == 0:
		d.Errorf(n.PosOf("servers"), "name at least one server")
	default:
		for _, key := range []string{"listen", "advertise"} {
			if n.Get(key) != nil {
				d.Errorf(n.PosOf(key), "%s is for a cluster of peers; with servers this node listens for nobody", key)
			}
		}
	}
	c.Partitions = cmp.Or(c.Partitions, min(len(c.Peers), maxPartitions), 3)
}

func checkPeers(d *site.Decoder, n *site.Node, c *Config) {
	if n.Get("advertise") == nil && (c.Listen != "" || n.Get("listen") == nil) {
		checkPort(d, n, cmp.Or(c.Listen, ":"+defaultPort), c.Peers)
	}
	c.Listen, c.Username = cmp.Or(c.Listen, "0.0.0.0:"+defaultPort), cmp.Or(c.Username, "sluice")
	addresses := append([]string{c.Listen}, c.Peers...)
	switch distinct := len(slices.Compact(slices.Sorted(slices.Values(c.Peers)))); {
	case slices.Contains(c.Peers, ""): // reported already
	case slices.ContainsFunc(c.Peers, unspecified):
		d.Errorf(n.PosOf("peers"), "name each peer by the address at which the others reach it; 0.0.0.0 and an empty host are for listen")
	case distinct < len(c.Peers):
		d.Errorf(n.PosOf("peers"), "a peer is named twice")
	case distinct < 3:
		d.Errorf(n.PosOf("peers"), "name at least three peers, this node included; of two, neither could go on without the other")
	case distinct < c.Replicas:
		d.Errorf(n.PosOf("replicas"), "%d replicas need as many peers, and there are %d", c.Replicas, distinct)
	}
	if c.Credentials != "" {
		d.Errorf(n.PosOf("credentials"), "a credentials file is for servers; peers share a password or certificates")
	}
	switch t := c.TLS; {
	case t.Insecure:
		d.Errorf(n.PosOf("insecure"), "peers always check each other's certificates; name their authority with ca")
	case t != adapter.TLS{} && (t.Cert == "" || t.CA == ""):
		d.Errorf(n.Pos, "TLS between peers needs both this node's cert and the ca that signs all of theirs")
	case t.Cert != "" || !slices.ContainsFunc(addresses, offLoopback):
	case n.Get("password") == nil:
		d.Errorf(n.Pos, "not all of the cluster is on loopback, so it needs a password or certificates")
	case c.Password == "":
		d.Errorf(n.PosOf("password"), "the password is empty, and not all of the cluster is on loopback")
	}
}

func offLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return address != "" && !adapter.Loopback(host) // "" is reported already
}

// checkPort finds a node that listens where no other would look for it.
func checkPort(d *site.Decoder, n *site.Node, listen string, peers []string) {
	_, port, _ := net.SplitHostPort(listen)
	fits := func(peer string) bool { return peer == "" || strings.HasSuffix(peer, ":"+port) } // "" is reported already
	if len(peers) > 0 && !slices.ContainsFunc(peers, fits) {
		d.Errorf(
			n.PosOf("peers"),
			"this node listens on port %s, and no peer has that port; set listen, or advertise if a router is between",
			port,
		)
	}
}

func unspecified(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return adapter.Everywhere(host)
}

// Groups returns the groups that a device is in through its cluster, so that a
// push to the cluster's name reaches all its nodes.
func Groups(s *site.Site) []string {
	if c, ok := Section.Lookup(s); ok {
		return []string{c.Name}
	}
	return nil
}

// Package doc owns the message tree, and reads and writes it as XML, JSON and
// CSV. A tree is one pointer-free array of nodes in document order over one
// byte buffer. It is never changed once built.
package doc

// Kind is the kind of a node.
type Kind uint8

// The kinds of node. An element is followed by its namespace declarations,
// then its attributes, then its children.
const (
	Root Kind = iota
	Element
	Namespace
	Attribute
	Text
	Comment
	Instruction
)

// The namespaces that XML itself reserves.
const (
	XMLNamespace   = "http://www.w3.org/XML/1998/namespace"
	XMLNSNamespace = "http://www.w3.org/2000/xmlns/"
)

// Flags hold what a node's kind, name and text do not say.
type Flags uint16

// IsID marks an attribute that the DTD declares as an ID, and xml:id.
const IsID Flags = 1

// ID is a node's index in its tree, so ids compare in document order. The
// root is 0.
type ID uint32

// Node is one node of a tree.
type Node struct {
	Kind  Kind
	Flags Flags
	// Name indexes Doc.Names; 0 is the empty name. A namespace declaration's
	// prefix and an instruction's target are the Local of their name.
	Name uint32
	// Parent is 0 for the root too.
	Parent ID
	// End is the first node after this one's subtree: its next sibling, if that
	// is below the parent's End.
	End ID
	// Off and Len locate the value in Doc.Bytes, as decoded UTF-8. An element
	// has no value; its Off is where it starts in the source.
	Off, Len uint32
}

// Name is a name as it was spelled. Two names of a tree may differ only in
// their prefix.
type Name struct {
	URI, Prefix, Local string
	// Qualified is Prefix:Local, or Local alone.
	Qualified string
}

// NewName makes a name from its parts.
func NewName(uri, prefix, local string) Name {
	n := Name{URI: uri, Prefix: prefix, Local: local, Qualified: local}
	if prefix != "" {
		n.Qualified = prefix + ":" + local
	}
	return n
}

// Doc is a tree. Its root may have several elements and text as children.
// Text nodes are never empty and never adjacent.
type Doc struct {
	Nodes []Node
	Names []Name
	Bytes []byte
}

// Name returns the name of a node.
func (d *Doc) Name(n ID) *Name { return &d.Names[d.Nodes[n].Name] }

// Value returns the text of a node that is neither the root nor an element.
func (d *Doc) Value(n ID) []byte {
	node := &d.Nodes[n]
	return d.Bytes[node.Off : node.Off+node.Len]
}

// Sink takes a tree as events in document order. The caller keeps it
// well-formed: namespaces and then attributes follow their Start, no attribute
// comes twice, and every prefix in use is declared. A sink keeps no argument
// past the call, though it may keep a name's strings.
type Sink interface {
	Start(name *Name)
	Namespace(prefix, uri string)
	Attribute(name *Name, value []byte)
	Text(text []byte)
	// Raw is text that a writer does not escape.
	Raw(text []byte)
	Comment(text []byte)
	Instruction(target string, data []byte)
	End()
}

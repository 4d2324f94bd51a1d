package doc

import "sort"

// Builder is a Sink that makes a tree. The zero value is ready, and is ready
// again after Finish.
type Builder struct {
	d    *Doc
	open ID
}

var _ Sink = (*Builder)(nil)

func (b *Builder) doc() *Doc {
	if b.d == nil {
		b.d = newDoc()
	}
	return b.d
}

// Finish closes what is open and returns the tree.
func (b *Builder) Finish() *Doc {
	d := b.doc()
	for b.open != 0 {
		b.End()
	}
	d.end(0)
	b.d = nil
	return d
}

// Discard drops what has been built.
func (b *Builder) Discard() {
	b.d.Release()
	*b = Builder{}
}

// Size returns the bytes that the tree takes so far, for the caller's limit.
// A tree cannot hold more than 4 GiB of text.
func (b *Builder) Size() int {
	if b.d == nil {
		return 0
	}
	return b.d.Size()
}

// Size returns the bytes that the tree's nodes and text take.
func (d *Doc) Size() int {
	const nodeSize = 24
	return len(d.Nodes)*nodeSize + len(d.Bytes)
}

func (b *Builder) nameID(qualified, uri string) uint32 {
	d := b.doc()
	t := &d.scratch.symbols
	spelling := t.last.next
	if spelling == nil || spelling.text != qualified {
		spelling = t.intern(qualified)
	}
	t.follow(spelling)
	switch {
	case uri == "":
		return d.nameID(spelling, t.empty)
	case spelling.uri != nil && spelling.uri.text == uri:
		return d.nameID(spelling, spelling.uri)
	}
	return d.nameID(spelling, t.intern(uri))
}

// Start opens an element.
func (b *Builder) Start(name *Name) {
	id := b.nameID(name.Qualified, name.URI)
	b.open = b.d.add(Element, id, b.open, 0, 0)
}

// Namespace declares a prefix on the open element.
func (b *Builder) Namespace(prefix, uri string) {
	if prefix == "xml" {
		return
	}
	id := b.nameID(prefix, "")
	b.d.add(Namespace, id, b.open, len(b.d.Bytes), len(uri))
	b.d.Bytes = append(b.d.Bytes, uri...)
}

// Attribute adds an attribute to the open element.
func (b *Builder) Attribute(name *Name, value []byte) {
	id := b.nameID(name.Qualified, name.URI)
	n := b.d.addValue(Attribute, id, b.open, value)
	if name.Qualified == "xml:id" {
		b.d.Nodes[n].Flags = IsID
	}
}

// Text adds text, joining it to the text before it.
func (b *Builder) Text(text []byte) { b.doc().appendText(b.open, text) }

// Raw adds text like any other: a tree does not keep how to write it.
func (b *Builder) Raw(text []byte) { b.Text(text) }

// Comment adds a comment.
func (b *Builder) Comment(text []byte) { b.doc().addValue(Comment, 0, b.open, text) }

// Instruction adds a processing instruction.
func (b *Builder) Instruction(target string, data []byte) {
	id := b.nameID(target, "")
	b.d.addValue(Instruction, id, b.open, data)
}

// End closes the open element.
func (b *Builder) End() {
	b.doc().end(b.open)
	b.open = b.d.Nodes[b.open].Parent
}

// SetFlags replaces the flags of the open element, or of the root if none is open.
func (b *Builder) SetFlags(flags Flags) { b.doc().Nodes[b.open].Flags = flags &^ spelled }

// AddFlags adds to the flags of the open element, or of the root if none is open.
func (b *Builder) AddFlags(flags Flags) { b.doc().Nodes[b.open].Flags |= flags &^ spelled }

// EmptyArray adds the JSON member "name": [] to the open element. It has no
// node, and gives way to elements of that name if any are added.
func (b *Builder) EmptyArray(name *Name) {
	id := b.nameID(name.Qualified, name.URI)
	b.d.empties = append(b.d.empties, emptyArray{parent: b.open, before: ID(len(b.d.Nodes)), name: id})
}

// Copy adds n of src with all below it, keeping JSON types, the spelling of
// numbers and empty arrays. An element brings along the namespaces that it
// inherits. For the root it is CopyContent.
func (b *Builder) Copy(src *Doc, n ID) {
	switch src.Nodes[n].Kind {
	case Root:
		b.CopyContent(src, n)
	case Element:
		b.Start(src.Name(n))
		b.AddFlags(src.Nodes[n].Flags & InArray)
		b.CopyContent(src, n)
		b.End()
	default:
		b.copyNode(src, n)
	}
}

// CopyContent gives the element just opened (or the still empty root) the value
// of n: its JSON type, namespaces, attributes and children. A node of another
// kind than element or root gives its text. The root takes no namespaces or
// attributes, and a lone JSON value copied to it becomes its item.
func (b *Builder) CopyContent(src *Doc, n ID) {
	b.doc()
	if n == 0 && src.Nodes[0].Flags&IsWrapper != 0 && len(src.Nodes) > 1 {
		n = 1
	}
	from := &src.Nodes[n]
	switch {
	case from.Kind > Element:
		b.Text(src.Value(n))
	case b.open != 0:
		b.copyType(src, n)
		b.copyNamespaces(src, n)
		for a := range src.Attributes(n) {
			b.copyNode(src, a)
		}
		b.copyChildren(src, n)
	case n != 0 && from.Flags&(IsObject|IsArray) == 0 && src.FirstElement(n) == 0:
		b.AddFlags(IsWrapper)
		b.Start(&Name{Local: itemName, Qualified: itemName})
		b.CopyContent(src, n)
		b.End()
	default:
		b.copyType(src, n)
		b.CopyMembers(src, n, b.Copy)
	}
}

// StartCopy opens a copy of the element n with its flags, its own namespace
// declarations and no more, for a caller that copies a tree from its root and
// changes it on the way. CopyMembers adds the children.
func (b *Builder) StartCopy(src *Doc, n ID) {
	b.copyNode(src, n)
	for ns := range src.Declarations(n) {
		b.copyNode(src, ns)
	}
}

// CopyMembers calls child for each child of n, and copies the empty arrays of
// n in their places between the calls.
func (b *Builder) CopyMembers(src *Doc, n ID, child func(src *Doc, c ID)) {
	for c := range src.Children(n) {
		b.copyEmpties(src, n, c)
		child(src, c)
	}
	b.copyEmpties(src, n, src.Nodes[n].End)
}

// copyEmpties copies the empty arrays of parent that stand just before a node.
func (b *Builder) copyEmpties(src *Doc, parent, before ID) {
	for _, e := range src.emptiesBefore(before) {
		if e.parent == parent {
			b.EmptyArray(&src.Names[e.name])
		}
	}
}

// emptiesBefore returns the empty arrays, of any parent, just before a node.
func (d *Doc) emptiesBefore(n ID) []emptyArray {
	all := d.empties
	if len(all) == 0 {
		return nil
	}
	all = all[sort.Search(len(all), func(i int) bool { return all[i].before >= n }):]
	return all[:sort.Search(len(all), func(i int) bool { return all[i].before > n })]
}

func (b *Builder) copyType(src *Doc, n ID) {
	from, to := &src.Nodes[n], &b.d.Nodes[b.open]
	to.Flags = to.Flags&InArray | from.Flags&(TypeFlags|spelled)
	if from.Flags&spelled != 0 {
		to.Off, to.Len = uint32(len(b.d.Bytes)), from.Len
		b.d.Bytes = append(b.d.Bytes, src.Value(n)...)
	}
}

// copyNamespaces declares on the open element what is in scope at n, except
// the element's own prefix if the caller has declared it.
func (b *Builder) copyNamespaces(src *Doc, n ID) {
	own := b.d.Name(b.open)
	prefix, uri := own.Prefix, own.URI
	declared := ID(len(b.d.Nodes)) > b.open+1
	var few [8]ID
	for _, ns := range src.InScope(few[:0], n) {
		if src.Name(ns).Local != prefix || !declared && string(src.Value(ns)) == uri {
			b.copyNode(src, ns)
		}
	}
}

// copyChildren copies all below n but its namespaces and attributes.
func (b *Builder) copyChildren(src *Doc, n ID) {
	open := n
	for c, end := src.Content(n), src.Nodes[n].End; ; c++ {
		for {
			b.copyEmpties(src, open, c)
			if open == n || src.Nodes[open].End > c {
				break
			}
			b.End()
			open = src.Nodes[open].Parent
		}
		if c == end {
			return
		}
		b.copyNode(src, c)
		if src.Nodes[c].Kind == Element {
			open = c
		}
	}
}

// copyNode copies one node. An element is left open.
func (b *Builder) copyNode(src *Doc, n ID) {
	from, name := &src.Nodes[n], src.Name(n)
	switch from.Kind {
	case Text:
		b.Text(src.Value(n))
	case Element:
		b.Start(name)
		b.AddFlags(from.Flags & InArray)
		b.copyType(src, n)
	default:
		id := b.nameID(name.Qualified, name.URI)
		added := b.d.addValue(from.Kind, id, b.open, src.Value(n))
		b.d.Nodes[added].Flags = from.Flags
	}
}

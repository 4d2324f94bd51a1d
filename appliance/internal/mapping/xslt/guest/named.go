package guest

// Named is a place in a list of the source's nodes with one name. The list is in
// document order, and ends with an address that lies past every tree.
type Named uint32

const (
	// scansBeforeListing is about how many searches of the source cost as much as making its lists.
	scansBeforeListing = 3
	pastAllNodes       = 0xffffffff
)

var (
	// TestedNames is the highest number of a name that the module tests.
	TestedNames uint32

	scans uint32
	// lists holds, for each number of a name, the start of its list.
	lists Addr
)

// Named returns the list of the nodes below n with a key's name, or 0 if they must be
// searched for. Only a source that is searched again and again gets lists.
func (n Node) Named(source Node, key uint32) Named {
	if n != source {
		return 0
	}
	if lists == 0 {
		scans++
		if scans <= scansBeforeListing {
			return 0
		}
		lists = source.listNames()
	}
	return Named(load32(listOf(lists, key)))
}

// Node returns the node at this place.
func (p Named) Node() Node { return Node(load32(Addr(p))) }

// Next returns the next place.
func (p Named) Next() Named { return p + 4 }

func listOf(table Addr, key uint32) Addr { return table + Addr(4*(key&KeyMask>>KeyNameShift)) }

// listNames counts the nodes of each name, and then fills each list from its end.
func (n Node) listNames() Addr {
	table := Alloc(4 * (TestedNames + 1))
	memoryFill(table, 0, 4*(TestedNames+1))
	for c := n; c < n.End(); c += NodeSize {
		count := listOf(table, c.Key())
		store32(count, load32(count)+1)
	}
	for name := range TestedNames {
		list := listOf(table, (name+1)<<KeyNameShift)
		size := 4 * load32(list)
		end := Alloc(size+4) + Addr(size)
		store32(end, pastAllNodes)
		store32(list, uint32(end))
	}
	for c := n.End() - NodeSize; c > n; c -= NodeSize {
		if list := listOf(table, c.Key()); list != table {
			place := Addr(load32(list)) - 4
			store32(place, uint32(c))
			store32(list, uint32(place))
		}
	}
	Keep()
	return table
}

package guest

// The host reads and writes the exported variables. Pin <= Floor <= Heap.
var (
	// Heap is the top of the heap.
	Heap Addr
	// Floor is the address below which nothing is freed for now.
	Floor Addr
	// Pin is the address below which nothing is freed in this run.
	Pin Addr
	// Serial is the last number given to a tree.
	Serial uint32
	// Line indexes the manifest's lines, for an error.
	Line uint32

	limit Addr
)

const (
	pageSize = 1 << 16
	// Slack bytes are always there past the heap, so that text can be read and
	// copied in whole words.
	Slack = 64
)

// Begin resets the guest for a run.
func Begin(heap Addr) {
	memoryFill(fixedMemos, 0, memos*memoSize)
	Heap, Floor, Pin = heap, heap, heap
	Serial = 0
	Line = 0
	captures = 0
	pending = 0
	scans = 0
	lists = 0
	limit = Addr(memorySize()*pageSize - Slack)
	outStart, out, outEnd = 0, 0, 0
	moveEvents(firstBuffer)
}

// Alloc takes size bytes from the heap.
//
//subgo:inline
func Alloc(size uint32) Addr {
	a := Heap
	top := uint64(a) + (uint64(size)+7)&^7
	if top > uint64(limit) {
		grow(top)
	}
	Heap = Addr(top)
	return a
}

// allocLarge is Alloc for a size that may not fit in memory at all.
func allocLarge(size uint64) Addr {
	if size >= 1<<31 {
		HostFail(FailMemory)
	}
	return Alloc(uint32(size))
}

func grow(top uint64) {
	need := uint32((top + Slack + pageSize - 1) / pageSize)
	if have := memorySize(); need > have {
		// Ask for more than is needed, so that growing is rare, but not at the limit.
		if need >= 1<<16 || memoryGrow(need-have+min(have/4, 256)) == 0xffffffff && memoryGrow(need-have) == 0xffffffff {
			HostFail(FailMemory)
		}
	}
	limit = Addr(memorySize()*pageSize - Slack)
}

// Release frees what was allocated since the heap stood at mark.
func Release(mark Addr) { Heap = max(mark, Floor) }

// Keep holds all that is allocated until the run ends.
func Keep() { Pin, Floor = Heap, Heap }

// put copies text to the top of the heap or of the event buffer, where it may
// write up to 15 bytes too many, and returns the address after it.
//
//subgo:inline
func put(to Addr, s Str) Addr {
	if s.Len() <= 16 {
		a := load64(s.Ptr())
		b := load64(s.Ptr() + 8)
		store64(to, a)
		store64(to+8, b)
	} else {
		memoryCopy(to, s.Ptr(), s.Len())
	}
	return to + Addr(s.Len())
}

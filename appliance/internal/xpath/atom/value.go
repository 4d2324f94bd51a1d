package atom

// Value is one atomic value. It is two words of payload so that it crosses
// into a guest's memory and back unchanged.
type Value struct {
	Type Type
	// Bits holds a boolean (0 or 1), a double or float (as float64 bits) or an
	// integer (as int64). It is 0 for every other type.
	Bits uint64
	// Text holds the value of every other type. It is the value's string too,
	// except that a QName is "{uri}prefix:local".
	Text string
}

// Package atom owns XPath's atomic values: their types, casts, arithmetic and
// order. Both back ends of XPath compute with it, so they cannot disagree.
package atom

// Type is an atomic type of XML Schema.
type Type uint8

// The atomic types. Compiled stylesheets hold these numbers, so a change needs
// a new layout version there. String to Entity are held as text, and Integer to
// PositiveInteger as 64 bits.
const (
	None Type = iota // no atomic value
	String
	Untyped
	AnyURI
	NormalizedString
	Token
	Language
	NMToken
	Name
	NCName
	ID
	IDRef
	Entity
	Boolean
	Double
	Float
	Integer
	NonPositiveInteger
	NegativeInteger
	Long
	Int
	Short
	Byte
	NonNegativeInteger
	UnsignedLong
	UnsignedInt
	UnsignedShort
	UnsignedByte
	PositiveInteger
	Decimal
	DateTime
	Date
	Time
	GYearMonth
	GYear
	GMonthDay
	GDay
	GMonth
	Duration
	YearMonthDuration
	DayTimeDuration
	HexBinary
	Base64Binary
	QName
	Notation
	Numeric // the union of Double, Float and Decimal; no value has exactly this type
	Any     // xs:anyAtomicType; no value has exactly this type
)

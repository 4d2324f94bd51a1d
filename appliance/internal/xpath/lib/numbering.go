package lib

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/appliance/internal/xpath/atom"
)

// Numbering holds the attributes of xsl:number. Words are in English whatever Lang says.
type Numbering struct {
	Format, Lang, LetterValue, GroupingSeparator string
	GroupingSize                                 int
	Ordinal                                      string
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

// cutRun splits s after its leading characters that are all alphanumeric, or all not.
func cutRun(s string, alphanumeric bool) (run, rest string) {
	for i, r := range s {
		if isAlphanumeric(r) != alphanumeric {
			return s[:i], s[i:]
		}
	}
	return s, ""
}

// FormatNumbers appends numbers as xsl:number writes them.
func FormatNumbers(dst []byte, numbers []int64, how Numbering) []byte {
	prefix, rest := cutRun(how.Format, false)
	suffix := how.Format[len(strings.TrimRightFunc(how.Format, func(r rune) bool { return !isAlphanumeric(r) })):]
	rest = strings.TrimSuffix(rest, suffix)
	dst = append(dst, prefix...)
	token, separator := "1", "."
	for i, n := range numbers {
		if rest != "" {
			if i > 0 {
				separator, rest = cutRun(rest, false)
			}
			token, rest = cutRun(rest, true)
		}
		if i > 0 {
			dst = append(dst, separator...)
		}
		style := parseStyle(token)
		style.ordinal, style.letterValue = how.Ordinal != "" && how.Ordinal != "no", how.LetterValue
		if how.GroupingSize > 0 {
			style.separator, style.group = how.GroupingSeparator, how.GroupingSize
		}
		dst = style.append(dst, n)
	}
	return append(dst, suffix...)
}

func formatInteger(c *Context, a arguments) (values, error) {
	if !a.has(0) {
		return c.text("")
	}
	token, modifier := a.text(1), ""
	if i := strings.LastIndexByte(token, ';'); i >= 0 {
		token, modifier = token[:i], token[i+1:]
	}
	if token == "" {
		return nil, atom.Errorf("FODF1310", "the picture of format-integer() is empty")
	}
	style := parseStyle(token)
	style.ordinal = strings.HasPrefix(modifier, "o")
	return c.text(string(style.append(nil, a[0][0].Int())))
}

// numeral is a way to write whole numbers.
type numeral struct {
	token       string // used where zero is 0
	zero        rune   // of the digits, if it is decimal
	width       int
	separator   string
	group       int
	ordinal     bool
	letterValue string
}

// zeroOf returns the zero of a digit's family. Every run of digits starts with a zero.
func zeroOf(digit rune) rune {
	first := digit
	for unicode.IsDigit(first - 1) {
		first--
	}
	return digit - (digit-first)%10
}

func parseStyle(token string) numeral {
	style := numeral{token: token}
	places := 0
	for _, r := range token {
		switch {
		case unicode.IsDigit(r):
			style.zero = zeroOf(r)
			style.width++
			places++
		case r == '#':
			places++
		case isAlphanumeric(r):
			return numeral{token: token}
		default:
			style.separator, places = string(r), 0
		}
	}
	if style.separator != "" {
		style.group = places
	}
	return style
}

func (s numeral) append(dst []byte, n int64) []byte {
	first, size := utf8.DecodeRuneInString(s.token)
	switch {
	case s.zero != 0 || n < 0:
	case s.token == "w" || s.token == "W" || s.token == "Ww":
		return append(dst, inCase(words(n, s.ordinal), s.token)...)
	case size != len(s.token) || n == 0:
	case (first == 'i' || first == 'I') && s.letterValue != "alphabetic":
		if n < 4000 {
			return append(dst, inCase(roman(n), s.token)...)
		}
	case (first == 'α' || first == 'Α') && s.letterValue == "traditional" && n < 1000:
		return append(dst, inCase(greek(n), s.token)...)
	default:
		if symbols, repeats := alphabet(first); repeats || n <= int64(len(symbols)) {
			return appendAlphabetic(dst, n, symbols)
		}
	}
	return s.appendDecimal(dst, n)
}

func (s numeral) appendDecimal(dst []byte, n int64) []byte {
	var scratch [20]byte
	digits := strconv.AppendInt(scratch[:0], n, 10)
	if n < 0 {
		dst, digits = append(dst, '-'), digits[1:]
	}
	zero := cmp.Or(s.zero, '0')
	for left := max(s.width, len(digits)); left > 0; left-- {
		digit := zero
		if left <= len(digits) {
			digit += rune(digits[len(digits)-left] - '0')
		}
		if dst = utf8.AppendRune(dst, digit); s.group > 0 && left > 1 && (left-1)%s.group == 0 {
			dst = append(dst, s.separator...)
		}
	}
	if !s.ordinal {
		return dst
	}
	if last := max(n%100, -n%100); last/10 != 1 && last%10 >= 1 && last%10 <= 3 {
		return append(dst, [...]string{"st", "nd", "rd"}[last%10-1]...)
	}
	return append(dst, "th"...)
}

// inCase puts text, which is in title or lower case, into the case of a token.
func inCase(text, token string) string {
	switch token {
	case strings.ToLower(token):
		return strings.ToLower(text)
	case strings.ToUpper(token):
		return strings.ToUpper(text)
	}
	return text
}

// alphabet returns the symbols that start with first, and whether they go on in pairs.
func alphabet(first rune) (symbols []rune, repeats bool) {
	for _, letters := range [...]string{
		"abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		"αβγδεζηθικλμνξοπρςστυφχψω", "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ",
		"абвгдежзиклмнопрстуфхцчшщыэюя", "АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЫЭЮЯ", "אבגדהוזחטיכלמנסעפצקרשת",
		"アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモヤユヨラリルレロワヰヱヲン",
		"イロハニホヘトチリヌルヲワカヨタレソツネナラムウヰノオクヤマケフコエテアサキユメミシヱヒモセス",
		"あいうえおかきくけこさしすせそたちつてとなにぬねのはひふへほまみむめもやゆよらりるれろわゐゑをん",
		"いろはにほへとちりぬるをわかよたれそつねならむうゐのおくやまけふこえてあさきゆめみしゑひもせす",
	} {
		if strings.HasPrefix(letters, string(first)) {
			return []rune(letters), true
		}
	}
	count := rune(0)
	switch {
	case first < utf8.RuneSelf && unicode.IsLetter(first):
		repeats = true
		count = 'z' - unicode.ToLower(first) + 1
	case strings.ContainsRune("①⑴⒈", first):
		count = 20
	case strings.ContainsRune("❶➀➊⓵㈠㊀", first):
		count = 10
	}
	for i := range count {
		symbols = append(symbols, first+i)
	}
	return symbols, repeats && count > 1
}

func appendAlphabetic(dst []byte, n int64, symbols []rune) []byte {
	var text []rune
	for base := int64(len(symbols)); n > 0; n = (n - 1) / base {
		text = append(text, symbols[(n-1)%base])
	}
	slices.Reverse(text)
	return append(dst, string(text)...)
}

func roman(n int64) string {
	var b strings.Builder
	symbols := strings.Fields("m cm d cd c xc l xl x ix v iv i")
	for i, value := range [...]int64{1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1} {
		for ; n >= value; n -= value {
			b.WriteString(symbols[i])
		}
	}
	return b.String()
}

// greek writes a number below 1000 in Ionic numerals.
func greek(n int64) string {
	var text []rune
	for _, place := range [...]string{"αβγδεϛζηθ", "ικλμνξοπϟ", "ρστυφχψωϡ"} {
		if n%10 > 0 {
			text = slices.Insert(text, 0, []rune(place)[n%10-1])
		}
		n /= 10
	}
	return string(text)
}

// words spells a number in English, in title case.
func words(n int64, ordinal bool) string {
	text := cardinal(n)
	if !ordinal {
		return text
	}
	for _, pair := range [...][2]string{
		{"One", "First"}, {"Two", "Second"}, {"Three", "Third"}, {"Five", "Fifth"}, {"Eight", "Eighth"},
		{"Nine", "Ninth"}, {"Twelve", "Twelfth"}, {"ty", "tieth"},
	} {
		if stem, ok := strings.CutSuffix(text, pair[0]); ok {
			text = stem + pair[1]
			break
		}
	}
	if text == cardinal(n) {
		text += "th"
	}
	if space := strings.LastIndexByte(text, ' '); n%100 > 20 && n%10 != 0 {
		text = text[:space] + "-" + text[space+1:]
	}
	return text
}

func cardinal(n int64) string {
	if n < 20 {
		return strings.Fields(`Zero One Two Three Four Five Six Seven Eight Nine Ten
			Eleven Twelve Thirteen Fourteen Fifteen Sixteen Seventeen Eighteen Nineteen`)[n]
	}
	var head string
	unit, joint := int64(10), " "
	if n < 100 {
		head = strings.Fields("Twenty Thirty Forty Fifty Sixty Seventy Eighty Ninety")[n/10-2]
	} else {
		name := "Hundred"
		unit = 100
		for i, size := range [...]int64{1e3, 1e6, 1e9, 1e12} {
			if n >= size {
				unit, name = size, [...]string{"Thousand", "Million", "Billion", "Trillion"}[i]
			}
		}
		if head = cardinal(n/unit) + " " + name; n%unit < 100 {
			joint = " and "
		}
	}
	if n%unit == 0 {
		return head
	}
	return head + joint + cardinal(n%unit)
}

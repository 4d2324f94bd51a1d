package doc

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// XML is XML 1.0 or 1.1, with namespaces.
const XML Format = 1

var xmlFormat = formatSpec{
	name:          "xml",
	mediaType:     "application/xml",
	extensions:    []string{".xml", ".xsl", ".xslt", ".xsd"},
	structure:     Markup,
	selfContained: true,
	memoryFactor:  4,
	detect:        func(text []byte) bool { return text[0] == '<' },
	read:          (*Doc).readXML,
	ownCheck:      checkXMLCharacters,
	write:         (*Doc).writeXML,
	split:         splitXML,
	nodes:         xmlNodes,
}

func xmlNodes(text []byte) int {
	count := func(s string) int { return bytes.Count(text, []byte(s)) }
	tags := count("<")
	// Half the tags are end tags, and text follows each. Pairs of bytes are slower to
	// count, which pays only where a wrong guess would cost much memory.
	nodes := tags + tags/2
	if len(text) > 1<<20 {
		nodes = 2*tags - countPairs(text, '<', '/') - countPairs(text, '>', '<')
	}
	return nodes + count("=")
}

// countPairs counts where one byte follows another, at eight places at once. bytes.Count
// starts afresh at each first byte, of which markup is full.
func countPairs(text []byte, first, second byte) (count int) {
	const lowBits = ^uint64(highBits)
	for ; len(text) > 8; text = text[8:] {
		differs := binary.LittleEndian.Uint64(text) ^ eachByte*uint64(first)
		differs |= binary.LittleEndian.Uint64(text[1:]) ^ eachByte*uint64(second)
		count += bits.OnesCount64(^(differs&lowBits + lowBits | differs | lowBits))
	}
	return count + bytes.Count(text, []byte{first, second})
}

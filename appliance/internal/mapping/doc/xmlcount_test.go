package doc

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCountPairsAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		text := make([]byte, random.IntN(40))
		for i := range text {
			text[i] = "<</>=.\x00\xbc\xaf"[random.IntN(9)]
		}
		if got, want := countPairs(text, '<', '/'), bytes.Count(text, []byte("</")); got != want {
			t.Fatalf("%q: got %d, want %d", text, got, want)
		}
	}
}

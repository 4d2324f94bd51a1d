package doc

import (
	"os"
	"testing"
)

func order(tb testing.TB) []byte {
	tb.Helper()
	data, err := os.ReadFile("testdata/orders05.xml")
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func benchmarkParse(b *testing.B, data []byte) {
	b.ReportAllocs()
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		d, err := Parse(data, Options{})
		if err != nil {
			b.Fatal(err)
		}
		d.Release()
	}
}

func BenchmarkReadOrder(b *testing.B) { benchmarkParse(b, order(b)) }

// Package guest owns what runs inside a compiled stylesheet beside its own
// code: the layout of guest memory and the helpers that work on it. It is
// written in the subset of Go that package subgo compiles to wasm, and runs
// natively only in its tests; the host uses its types and constants only.
//
// Memory is the module's constants, then a heap that is used as a stack: a
// loop notes the top and frees down to it after each turn. What must outlive
// that raises a floor, below which nothing is freed.
package guest

import "embed"

// Source holds the files of this package, without its tests.
//
//go:embed calls.go compare.go events.go external.go heap.go index.go item.go layout.go loop.go memo.go
//go:embed named.go node.go number.go seq.go text.go
var Source embed.FS

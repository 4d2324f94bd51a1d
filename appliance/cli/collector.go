package cli

import (
	"os"
	"runtime/debug"
)

const largeInput = 4 << 20

// collectFor sets the collector for a short command whose largest input so far has
// this size, unless the user has set GOGC. With small inputs, collecting what
// start-up leaves is a tenth of the work. With a large one the heap is a few arrays
// without pointers, so collecting is cheap and memory is what counts.
func (a *app) collectFor(size int) {
	const lazy, thrifty = 400, 10
	percent := lazy
	if size > largeInput {
		percent = thrifty
	}
	if a.gcPercent != percent && a.gcPercent != thrifty && os.Getenv("GOGC") == "" {
		a.gcPercent = percent
		debug.SetGCPercent(percent)
	}
}

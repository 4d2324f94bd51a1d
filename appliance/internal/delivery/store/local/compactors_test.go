package local

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/appliance/internal/testserver"
)

// stopCompactors does what their timer does, until they have no more work.
func (r *rig) stopCompactors() {
	testserver.Eventually(r.T, "the compactors stop", func() bool {
		r.db.stopIdleCompactors()
		r.db.writing.Lock()
		defer r.db.writing.Unlock()
		return r.db.compactors.stopped
	})
}

// Badger would wait for ever at eight new tables, if nothing started the compactors again.
func TestWritesStartTheCompactorsAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.open()
	r.stopCompactors()
	r.write("k", "little")
	if !r.db.compactors.stopped {
		t.Error("one small write has started the compactors")
	}
	value := strings.Repeat("v", InlineLimit/2)
	for i := range 12 * memTableSize / len(value) {
		r.write(fmt.Sprint("k", i), value)
	}
	r.stopCompactors()
	if tables := r.db.badger.Levels()[0].NumTables; tables > 3 {
		t.Errorf("the compactors have stopped with %d new tables left", tables)
	}
	r.must(r.db.Purge([][]byte{[]byte("g")}))
	r.stopCompactors()
	r.close()
	r.open()
	if lost := r.lost(); lost != "" {
		t.Errorf("lost %s", lost)
	}
}

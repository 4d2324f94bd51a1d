package local

import (
	"slices"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/dgraph-io/badger/v4"
)

// Badger's compactors look for work 40 times a second, which under a light load takes as much
// CPU time as all the messages. So they are stopped while they have none. Only writes make
// work for them, and far more than startAfter is needed before Badger waits for a compaction.
const (
	startAfter = memTableSize / 2
	stopAfter  = 5 * time.Second
)

// Badger calls these two around its own rewrites, but does not export them.

//go:linkname stopCompactions github.com/dgraph-io/badger/v4.(*DB).stopCompactions
func stopCompactions(*badger.DB)

//go:linkname startCompactions github.com/dgraph-io/badger/v4.(*DB).startCompactions
func startCompactions(*badger.DB)

// compactors is the state of Badger's. It is under DB.writing.
type compactors struct {
	stopped bool
	// written is the cost of the writes since they were last started.
	written int
	timer   *time.Timer
}

// noteWrite starts the compactors if a write of this cost may make work for them.
func (d *DB) noteWrite(cost int) {
	d.compactors.written += cost
	if d.compactors.written >= startAfter {
		d.runCompactors()
	}
}

// runCompactors has them run for at least stopAfter. It must come before a call
// of Badger that stops or starts them by itself.
func (d *DB) runCompactors() {
	c := &d.compactors
	if c.stopped {
		startCompactions(d.badger)
	}
	c.stopped = false
	c.written = 0
	if c.timer == nil {
		c.timer = time.AfterFunc(stopAfter, d.stopIdleCompactors)
	}
	c.timer.Reset(stopAfter)
}

func (d *DB) stopIdleCompactors() {
	d.writing.Lock()
	defer d.writing.Unlock()
	if d.badger == nil || d.compactors.stopped {
		return
	}
	if slices.ContainsFunc(d.badger.Levels(), func(level badger.LevelInfo) bool { return level.Score >= 1 }) {
		d.compactors.timer.Reset(stopAfter)
		return
	}
	stopCompactions(d.badger)
	d.compactors.stopped = true
}

// releaseCompactors comes before Badger is closed, which writes one more table.
func (d *DB) releaseCompactors() {
	d.runCompactors()
	d.compactors.timer.Stop()
}

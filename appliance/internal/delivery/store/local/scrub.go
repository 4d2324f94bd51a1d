package local

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// A read finds an altered value by its checksum, but not a key that damage has
// hidden, and Badger ends the process over some damage to a table's index. So while
// the store is in use its tables are verified in turn, scrubBytes at a time. The pause
// after a turn is scrubShare times as long as that took.
const (
	scrubBytes = 4 << 20
	scrubShare = 400
	scrubPause = 250 * time.Millisecond
	// suspicionPause lies between two looks at all tables, so that a queue with many holes can be read.
	suspicionPause = 10 * time.Second
)

type scrub struct {
	began  time.Time
	turn   atomic.Int64 // when the next is due, counted from began
	lastID uint64       // the table that was verified last
	// suspicion is when a mere suspicion may next have all tables verified.
	suspicion time.Time
}

func (s *scrub) due() bool { return int64(time.Since(s.began)) >= s.turn.Load() }

func (s *scrub) pause(took time.Duration) {
	s.turn.Store(int64(time.Since(s.began) + max(scrubPause, scrubShare*took)))
}

// Verify implements backend.Backend.
func (d *DB) Verify(suspicion bool) {
	if !suspicion && !d.altered.Load() {
		d.takeTurn()
		return
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	if began := time.Now(); d.altered.Load() || !began.Before(d.scrub.suspicion) {
		d.verify(math.MaxInt64)
		d.scrub.suspicion = time.Now().Add(suspicionPause + 10*time.Since(began))
	}
}

// takeTurn verifies the next tables if that is due. It waits for no commit.
func (d *DB) takeTurn() {
	if !d.scrub.due() || !d.writing.TryLock() {
		return
	}
	defer d.writing.Unlock()
	began := time.Now()
	d.verify(scrubBytes)
	d.scrub.pause(min(time.Since(began), time.Second))
}

// verify checks tables up to a budget of bytes. If one is damaged, it closes Badger
// and goes the way of a start. Without room for that, it waits for a later call.
func (d *DB) verify(budget int64) {
	if d.badger == nil || d.opts.Free() < MinFree {
		return
	}
	if !d.altered.Load() && d.tablesAreSound(budget) {
		return
	}
	if err := d.closeBadger(); err != nil {
		d.opts.Log.Error().Err(err).Msg("cannot read the store again after damage")
		return
	}
	_ = d.start() // the next Write tries again, and tells
}

func (d *DB) tablesAreSound(budget int64) bool {
	tables := d.badger.Tables()
	last := d.scrub.lastID
	slices.SortFunc(tables, func(a, b badger.TableInfo) int { return cmp.Compare(a.ID-last-1, b.ID-last-1) }) // those after it first
	for _, info := range tables {
		if budget <= 0 {
			break
		}
		budget -= int64(info.OnDiskSize)
		d.scrub.lastID = info.ID
		t, err := inspectTable(table.NewFilename(info.ID, d.path))
		if err != nil || t.finding == nil {
			continue
		}
		// A compaction empties the tables that it has replaced.
		if slices.ContainsFunc(d.badger.Tables(), func(now badger.TableInfo) bool { return now.ID == info.ID }) {
			return false
		}
	}
	return true
}

// closeBadger turns the DB back into a survey.
func (d *DB) closeBadger() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.releaseCompactors()
	_ = d.badger.Close() // the survey finds what it has left
	d.badger = nil
	d.files.byKey = nil
	d.altered.Store(false)
	return d.takeSurvey(d.Position(), true)
}

// Package local owns the store's keys on this machine: Badger, and a file for each
// long value. Its invariant is that Badger opens only files that have been
// verified, since it answers damage by truncating, deleting or panicking.
//
// So a DB starts as a survey, which reads Badger's files itself, changes nothing
// and needs no room. Badger takes over once the disk has room for it, after a
// repair if the survey found damage. Damage that turns up later leads back to a survey.
//
// The keys that start with u, w or x belong to this package.
package local

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/rs/zerolog"
)

const (
	memTableSize = 2 << 20
	tableSize    = 1 << 20
	blockSize    = 16 << 10

	// TxnLimit is the cost that fits one of Badger's transactions, which is 15% of a memtable.
	TxnLimit = memTableSize * 14 / 100
	// WriteOverhead is what a write costs beside its key and value. It is above what
	// Badger counts, so that a sum of costs also bounds their number.
	WriteOverhead = 128
	// InlineLimit is the longest value that is not a file. So Badger's value log,
	// which gives space back late or never, stays empty.
	InlineLimit = 128 << 10
	// lastingLimit is the shortest value that is a file because it lasts. Each compaction would write it again.
	lastingLimit = 8 << 10
	// MinFree is the room without which Badger is not opened, written to or closed.
	// It writes through mappings of sparse files, so for it a full disk is a SIGBUS.
	MinFree = 2 * memTableSize
)

// The folders of this package within the store's.
const (
	BadgerDir = "badger"
	ValuesDir = "values"
	AsideDir  = "damaged"
)

const (
	keyAnchor = 'u' // holds the newest version where all else that had it may be compacted away
	keyRedo   = 'w' // a transaction too large for one of Badger's
	keyFile   = 'x' // the key whose value is a file: that file's number
)

// ErrNoRoom says that the disk is too full to write.
var ErrNoRoom = errors.New("the disk is full")

// Finding is a damaged file.
type Finding struct {
	Path, Detail string
	// Doubtful holds entries of the file as they now read, which may not be as they
	// were written. They are good for naming what was hit, and for nothing else.
	Doubtful map[string][]byte
}

// Options say where the keys are, and what is known about them.
type Options struct {
	Dir string
	Log zerolog.Logger
	// ReadOnly keeps the DB a survey.
	ReadOnly bool
	// Acknowledged is a Position that the files had once reached. Exact says that
	// they had reached no later one, except by a Write that had not returned.
	Acknowledged uint64
	Exact        bool
	// Recovering says that damage was found, and a crash may have cut the repair short.
	Recovering bool
	// Free returns the room on the disk.
	Free func() int64
	// Report is told of damage before anything is done about it.
	Report func([]Finding)
}

// DB implements backend.Backend.
type DB struct {
	opts Options
	path string

	// writing is held to write, and to change between survey and Badger.
	writing    sync.Mutex
	files      files
	prefetch   prefetcher
	scrub      scrub
	scratch    []op
	compactors compactors
	// unchecked says that the survey met values without a checksum.
	unchecked bool
	version   atomic.Uint64
	// altered is set when a read has met an entry that fails its checksum.
	altered atomic.Bool
	// snapshots counts those that are open, for which old versions are kept.
	snapshots atomic.Int32
	// readAt, unless 0, is the newest version that reads see.
	readAt uint64

	// Readers hold mu. At most one of survey and badger is set.
	mu     sync.RWMutex
	closed bool
	survey *survey
	badger *badger.DB
}

// Open surveys the keys in a store's folder, whose Lock the caller holds. Damage
// is no error, nor is a full disk: both leave a DB that can be read.
func Open(o Options) (*DB, error) {
	d := &DB{opts: o, path: filepath.Join(o.Dir, BadgerDir), files: files{dir: filepath.Join(o.Dir, ValuesDir)}}
	d.prefetch.dir = d.path
	d.scrub.began = time.Now()
	if err := d.takeSurvey(o.Acknowledged, o.Exact); err != nil {
		return nil, fmt.Errorf("cannot read the store in %s: %w", o.Dir, err)
	}
	return d, nil
}

func (d *DB) takeSurvey(acknowledged uint64, exact bool) error {
	d.survey = nil
	s, err := takeSurvey(d.path, acknowledged, exact)
	if err != nil {
		return err
	}
	if err := s.addRedo(&d.files); err != nil {
		return err
	}
	d.survey = s
	d.version.Store(s.version)
	d.unchecked = s.unchecked
	if len(s.findings) > 0 {
		d.opts.Recovering = true
		d.opts.Report(s.findings)
	}
	return nil
}

// Start repairs what the survey found and opens Badger, unless it is open. Every Write tries it.
func (d *DB) Start() error {
	d.writing.Lock()
	defer d.writing.Unlock()
	return d.start()
}

func (d *DB) start() error {
	switch {
	case d.badger != nil && d.files.byKey != nil:
		return nil
	case d.opts.ReadOnly:
		return errors.New("the store is open for reading only")
	case d.opts.Free() < MinFree:
		return ErrNoRoom
	}
	if d.badger == nil {
		if err := d.openBadger(); err != nil {
			return err
		}
	}
	return d.recover()
}

func (d *DB) openBadger() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return badger.ErrDBClosed
	}
	if d.survey == nil { // the last one failed
		if err := d.takeSurvey(d.Position(), true); err != nil {
			return err
		}
	}
	s := d.survey
	if s.roomToRepair()+MinFree > d.opts.Free() {
		return ErrNoRoom
	}
	err := s.repair(d.opts.Dir)
	if err == nil {
		// Managed mode, since one writer needs no oracle and its goroutine hand-offs.
		d.badger, err = badger.OpenManaged(badgerOptions(d.path, d.opts.Log))
	}
	if err != nil {
		d.badger = nil
		return errors.Join(err, d.surveyAgain(err))
	}
	d.survey = nil
	d.version.Store(d.badger.MaxVersion())
	d.runCompactors()
	d.prefetch.find()
	d.scrub.pause(0) // the survey has verified them all
	return nil
}

// surveyAgain follows a failure that may have changed the files.
func (d *DB) surveyAgain(failure error) error {
	if err := d.takeSurvey(d.version.Load(), true); err != nil {
		return err
	}
	if strings.Contains(failure.Error(), "Level validation") {
		d.survey.rebuild = true
		d.survey.note(filepath.Join(d.path, badger.ManifestFilename), "its tables are out of order")
		d.opts.Report(d.survey.findings)
	}
	return nil
}

func badgerOptions(path string, log zerolog.Logger) badger.Options {
	o := badger.DefaultOptions(path)
	o.SyncWrites = true
	o.DetectConflicts = false
	o.MetricsEnabled = false
	o.BypassLockGuard = true // the store holds the same lock, and for longer
	o.MemTableSize = memTableSize
	o.NumMemtables = 2
	o.NumCompactors = 2
	o.NumLevelZeroTables = 2
	o.NumLevelZeroTablesStall = 8
	o.BaseTableSize = tableSize
	o.TableSizeMultiplier = 1
	o.BaseLevelSize = 4 << 20
	o.ValueThreshold = 2 * InlineLimit
	o.ValueLogFileSize = 1 << 20
	o.Compression = options.None
	o.BlockCacheSize = 0
	o.BlockSize = blockSize
	// When a block fails Badger's own check, a read or a compaction skips the rest of
	// the table without a word. Each entry has a checksum of ours instead.
	o.ChecksumVerificationMode = options.NoVerification
	o.Logger = badgerLog{log}
	return o
}

// Close implements backend.Backend. Closing Badger writes a table, so on a full
// disk it is left open and the error is ErrNoRoom. Its log has all that was written.
func (d *DB) Close() error {
	d.writing.Lock()
	defer d.writing.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	db := d.badger
	if db != nil {
		d.releaseCompactors()
	}
	d.closed = true
	d.badger = nil
	d.survey = nil
	switch {
	case db == nil:
		return nil
	case d.opts.Free() < MinFree:
		return ErrNoRoom
	}
	return db.Close()
}

// Local implements backend.Backend.
func (d *DB) Local() bool { return true }

// Position implements backend.Backend. It is Badger's newest version.
func (d *DB) Position() uint64 { return d.version.Load() }

// Footprint implements backend.Backend.
func (d *DB) Footprint() (bytes int64) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.survey != nil {
		return d.survey.size()
	}
	if d.badger != nil {
		for _, level := range d.badger.Levels() {
			bytes += level.Size
		}
	}
	return bytes
}

// badgerLog passes on Badger's complaints and drops its chatter.
type badgerLog struct{ log zerolog.Logger }

func (l badgerLog) Errorf(format string, args ...any) {
	l.log.Error().Msg("store: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.log.Debug().Msg("store: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}

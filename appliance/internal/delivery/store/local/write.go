package local

import (
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/sluice/sluice/appliance/internal/delivery/store/backend"
	"github.com/sluice/sluice/appliance/internal/wire"
)

// Write implements backend.Backend, for values and transactions of any size.
func (d *DB) Write(writes []backend.Write) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	if err := d.start(); err != nil {
		return err
	}
	ops := d.scratch[:0]
	for _, w := range writes {
		ops = append(ops, op{key: w.Key, value: w.Value, lasting: w.Lasting})
	}
	d.scratch = ops
	defer clear(ops)
	ops, change, err := d.files.spill(ops, d.Position())
	if err != nil {
		return err
	}
	cost := 0
	for i := range ops {
		cost += ops[i].cost()
	}
	if cost <= TxnLimit {
		err = d.commit(ops)
	} else {
		err = d.commitLarge(ops)
	}
	d.prefetch.wrote(cost)
	if err == nil {
		d.files.settle(change)
	}
	return err
}

// commitLarge writes ops to a file, commits them with one small record that
// names it, and then applies them piece by piece.
func (d *DB) commitLarge(ops []op) error {
	number, err := d.files.create(encodeOps(ops), d.Position())
	if err != nil {
		return err
	}
	if err := d.commit([]op{{key: []byte{keyRedo}, value: number, userMeta: isFile}}); err != nil {
		return err
	}
	if err := d.commitInPieces(ops); err != nil {
		return err
	}
	d.files.remove(number)
	return nil
}

// commitInPieces applies ops in as many transactions as they need. The last ends a redo record.
func (d *DB) commitInPieces(ops []op) error {
	for len(ops) > 0 {
		n := 1
		cost := ops[0].cost()
		for ; n < len(ops) && cost+ops[n].cost() <= TxnLimit; n++ {
			cost += ops[n].cost()
		}
		piece := append(slices.Clip(ops[:n]), anchor())
		if n == len(ops) {
			piece = append(piece, op{key: []byte{keyRedo}})
		}
		if err := d.commit(piece); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}

// commit gives ops the next version. Versions have no gaps, so a survey can tell a lost commit.
func (d *DB) commit(ops []op) error {
	version := d.Position() + 1
	txn := d.badger.NewTransactionAt(version-1, true)
	defer txn.Discard()
	for _, o := range ops {
		d.noteWrite(o.cost())
		var err error
		if o.value == nil {
			err = txn.Delete(o.key)
		} else {
			sum := checksum(o.key, o.value, o.userMeta)
			err = txn.SetEntry(&badger.Entry{Key: o.key, Value: o.value, UserMeta: o.userMeta, ExpiresAt: sum})
		}
		if err != nil {
			return err
		}
	}
	if err := txn.CommitAt(version, nil); err != nil {
		return err
	}
	d.version.Store(version)
	if d.snapshots.Load() == 0 {
		d.badger.SetDiscardTs(version)
	}
	return nil
}

func encodeOps(ops []op) []byte {
	out := wire.Uint(nil, uint64(len(ops)))
	for _, o := range ops {
		out = wire.Uint(out, uint64(o.userMeta))
		out = wire.Bool(out, o.value != nil)
		out = wire.Bytes(wire.Bytes(out, o.key), o.value)
	}
	return out
}

func decodeOps(data []byte) ([]op, error) {
	r := wire.Read(data)
	ops := make([]op, r.Count())
	for i := range ops {
		userMeta := byte(r.Uint())
		sets := r.Bool()
		ops[i] = op{userMeta: userMeta, key: r.Bytes(), value: r.Bytes()}
		if sets && ops[i].value == nil {
			ops[i].value = []byte{}
		}
	}
	return ops, r.Err()
}

// Drop implements backend.Backend. It unlinks whole tables without reading them.
func (d *DB) Drop(prefixes [][]byte) error {
	if len(prefixes) == 0 || d.snapshots.Load() > 0 {
		return nil
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	d.verify(scrubBytes)
	if err := d.start(); err != nil {
		return err
	}
	// Badger skips a prefix that has no live key, however many dead ones it has.
	// The marks are empty, and below every key that is ever read again.
	marks := make([]op, len(prefixes))
	for i, prefix := range prefixes {
		marks[i] = op{key: prefix, value: []byte{}}
	}
	if err := d.commitInPieces(marks); err != nil {
		return err
	}
	defer d.prefetch.find()
	d.runCompactors()
	return d.badger.DropPrefix(prefixes...)
}

// Purge implements backend.Backend. With all tables in one level, each deletion has met what it deletes.
func (d *DB) Purge(prefixes [][]byte) error {
	if err := d.Drop(prefixes); err != nil {
		return err
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	if err := d.start(); err != nil {
		return err
	}
	d.runCompactors()
	return d.badger.Flatten(1)
}

// recover follows the opening of Badger. It finishes a large transaction that was
// committed, and removes the files of one that was not.
func (d *DB) recover() error {
	redo, err := d.lookUp([]byte{keyRedo})
	if err != nil {
		return err
	}
	if redo.value != nil {
		ops, err := d.files.readOps(redo.value)
		if err != nil && !errors.Is(err, wire.ErrDamaged) { // the survey has reported that
			return err
		}
		if err := d.commitInPieces(append(ops, anchor())); err != nil {
			return err
		}
	}
	if d.unchecked {
		if err := d.addChecksums(); err != nil {
			return err
		}
	}
	return d.loadFiles()
}

// addChecksums writes again the entries that have none, as far as there is room.
func (d *DB) addChecksums() error {
	return d.batches(nil, nil, func(batch []item) (bool, error) {
		var ops []op
		for _, it := range batch {
			if it.unchecked {
				ops = append(ops, it.op)
			}
		}
		if len(ops) > 0 && d.opts.Free() < 8*MinFree {
			return false, nil
		}
		return true, d.commitInPieces(ops)
	})
}

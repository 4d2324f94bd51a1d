package trigger

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/delivery/dispatch"
	"github.com/sluice/sluice/appliance/internal/delivery/history"
	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/delivery/store/dead"
	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/memory"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/wire"
)

// An instance whose sends pile up writes them to the store in chunks, where nobody sees
// them. If it fails, the chunks are deleted. If it succeeds, one transaction seals them
// and makes its other changes. Then each chunk moves to the outbox in a transaction of its
// own, and the input is completed after the last. An input that a crash has left with sealed
// chunks does not run again: it goes on with those.

const (
	stagingVersion = 1
	// An instance may stage freeStaging bytes whatever the quota says, as it could send them.
	freeStaging = 16 << 20
	// noRoomPause is how long an input waits at first whose sends did not fit beside other messages.
	noRoomPause = 30 * time.Second
	// firmwarePoll is how often an input that must stage its sends looks whether the firmware's trial has ended.
	firmwarePoll = 5 * time.Second
)

// staging is the chunks of one input. It belongs to the worker that has that input.
type staging struct {
	id string
	// The chunks are numbered from next up to end, and the largest has so many bytes.
	next, end, largest int64
	sealed             bool
	// shipped counts the sends that are in the outbox.
	shipped int64
	// keepsInput says that the input is kept for the reports of its sends.
	keepsInput bool

	// The rest is not stored. The instance has made so many sends, and the chunks have so many bytes.
	made, bytes int64
	// heldBack are the sends that a receiver must get all or none, which no chunk may divide.
	heldBack []message.Send
	// noRoom says that the store was full.
	noRoom bool
	// staged is what history is told of the chunks.
	staged history.Run
}

func (s *staging) encode() []byte {
	dst := wire.Uint(nil, stagingVersion)
	for _, n := range [...]int64{s.next, s.end, s.largest, s.shipped} {
		dst = wire.Int(dst, n)
	}
	return wire.Bool(wire.Bool(dst, s.sealed), s.keepsInput)
}

func decodeStaging(id string, value []byte) (*staging, error) {
	r := wire.Read(value)
	r.Version(stagingVersion)
	s := &staging{id: id, next: r.Int64(), end: r.Int64(), largest: r.Int64(), shipped: r.Int64(), sealed: r.Bool(), keepsInput: r.Bool()}
	return s, r.Err()
}

func (s *staging) chunkKey(n int64) string { return s.id + "/" + strconv.FormatInt(n, 10) }

// restoreStagings finds the chunks that an earlier run has sealed, and deletes those that no input will ask for.
func (t *Trigger) restoreStagings() {
	stored := Stored(t.env.Store, t.name)
	var orphans []*staging
	err := t.stagings.Scan("", func(id string, value []byte) bool {
		s, err := decodeStaging(id, value)
		switch {
		case err != nil: // the input runs again
		case s.sealed && stored.Queued+stored.Parked > 0:
			t.sealed.Store(id, s)
			t.hasSealed = true
		default:
			orphans = append(orphans, s)
		}
		return true
	})
	if err != nil {
		t.log.Error().Err(err).Msg("cannot read the staged sends; their inputs run again")
	}
	for _, s := range orphans {
		t.dropStaging(s)
	}
}

func (t *Trigger) dropStaging(s *staging) {
	tx := t.beginEndOf(s)
	t.deleteStaging(tx, s)
	tx.End(nil)
}

// beginEndOf begins the transaction that ends a staging, which may be nil.
func (t *Trigger) beginEndOf(s *staging) *store.Tx {
	if s != nil && s.keepsInput {
		return t.outlet.Inputs().BeginRelease(s.id)
	}
	return t.env.Store.Begin()
}

func (t *Trigger) deleteStaging(tx *store.Tx, s *staging) {
	for n := s.next; n < s.end; n++ {
		tx.Delete(t.chunks, s.chunkKey(n))
	}
	tx.Delete(t.stagings, s.id)
	t.sealed.Delete(s.id)
}

// findStaging gives an item the chunks that were sealed for it before.
func (t *Trigger) findStaging(it *item) {
	if t.hasSealed && it.staging == nil {
		found, _ := t.sealed.Load(it.sendID())
		it.staging, _ = found.(*staging)
	}
}

// dropUnsealed deletes what a failed attempt has staged.
func (it *item) dropUnsealed() {
	if s := it.staging; s != nil && !s.sealed {
		it.staging = nil
		it.t.dropStaging(s)
	}
}

// Stages implements plan.Resources. Only an input in the store could go on after a crash,
// and the release that a firmware on trial may fall back to would not find the chunks.
func (w *worker) Stages() bool {
	if w.it.feed == &w.t.memory || w.it.failure != nil {
		return false
	}
	onTrial := w.t.env.Store.OnTrial()
	w.usage.mu.Lock()
	defer w.usage.mu.Unlock()
	w.usage.unstaged = w.usage.unstaged || onTrial
	return !onTrial
}

// awaitsFirmware reports whether an instance has run out of memory only because a firmware is on trial.
func (w *worker) awaitsFirmware(fault *message.Fault) bool {
	return w.usage.unstaged && fault != nil && fault.Name == message.Memory
}

// Stage implements plan.Resources.
func (w *worker) Stage(sends []message.Send, failed []plan.FailedPart, independent bool) *message.Fault {
	it := w.it
	if it.staging == nil {
		it.staging = &staging{id: it.sendID()}
	}
	s := it.staging
	var ready []message.Send
	for _, send := range sends {
		if send.Then != nil {
			send.Then = dispatch.AppendThen(nil, it.thenHead(s.made, send.Then))
		}
		s.made++
		if send.Large != nil {
			send.Body = w.reference
		}
		if independent && len(s.heldBack) == 0 || !w.t.outlet.Combines(send.To) {
			ready = append(ready, send)
			continue
		}
		it.own(&send)
		s.heldBack = append(s.heldBack, send)
		w.usage.heldBack += combinedSize(&send)
	}
	return cmp.Or(w.Reserve(w.usage.plan), w.writeChunk(s, ready, failed))
}

// combinedSize estimates the memory of a send that is held back, and of what is then made of it.
func combinedSize(send *message.Send) int64 {
	const copies = 4
	size := len(send.Body) + len(send.Sender)
	for _, f := range send.Fields {
		size += len(f.Value)
	}
	for _, p := range send.Params {
		size += 64 + len(p.Value)
	}
	return int64(itemBytes + copies*size)
}

func (w *worker) writeChunk(s *staging, sends []message.Send, failed []plan.FailedPart) *message.Fault {
	t := w.t
	if len(sends)+len(failed) == 0 {
		return nil
	}
	sends = t.outlet.Combine(sends)
	s.account(sends, failed)
	chunk := encodeChunk(sends, failed)
	size := int64(len(chunk))
	if s.bytes+size > freeStaging && t.env.Store.Fits(size) != nil {
		s.noRoom = true
		const problem = "the store is full after %s of its sends; it needs a larger disk or store.quota"
		return message.Faultf(dead.NoRoom, problem, memory.Amount(s.bytes))
	}
	s.bytes += size
	s.largest = max(s.largest, size)
	s.end++
	w.Pause()
	defer w.Resume()
	tx := t.env.Store.Begin()
	tx.Set(t.chunks, s.chunkKey(s.end-1), chunk)
	tx.Set(t.stagings, s.id, s.encode())
	if err := tx.Wait(t.ctx); err != nil {
		return message.Faultf(message.Unreachable, "interrupted: %v", err)
	}
	return nil
}

func encodeChunk(sends []message.Send, failed []plan.FailedPart) []byte {
	size := 0
	for i := range sends {
		size += len(sends[i].Body) + len(sends[i].Then) + len(sends[i].Sender) + 128
	}
	chunk := wire.Uint(make([]byte, 0, size), uint64(len(sends)))
	for i := range sends {
		chunk = dispatch.AppendSend(chunk, &sends[i])
	}
	chunk = wire.Uint(chunk, uint64(len(failed)))
	for _, p := range failed {
		chunk = wire.Bytes(wire.Bytes(wire.Bytes(chunk, p.ID), p.Body), p.Resume)
		chunk = (&dispatch.Failure{Fault: *p.Fault}).Append(chunk)
		chunk = wire.Int(wire.Uint(chunk, uint64(p.Fault.Blame)), int64(p.Fault.RetryAfter))
	}
	return chunk
}

func (t *Trigger) readChunk(s *staging) (sends []message.Send, failed []plan.FailedPart, err error) {
	chunk, err := t.chunks.Get(s.chunkKey(s.next))
	if err != nil {
		return nil, nil, err
	}
	r := wire.Read(chunk)
	sends = make([]message.Send, r.Count())
	for i := range sends {
		sends[i], err = t.outlet.ReadSend(&r)
		if err != nil {
			return nil, nil, err
		}
	}
	for range r.Count() {
		p := plan.FailedPart{ID: r.Text(), Body: r.Bytes(), Resume: r.Bytes(), Fault: &dispatch.ReadFailure(&r).Fault}
		p.Fault.Blame = message.Blame(r.Uint())
		p.Fault.RetryAfter = time.Duration(r.Int64())
		failed = append(failed, p)
	}
	return sends, failed, r.Err()
}

// stageRest stages the last sends of an instance that has succeeded.
func (w *worker) stageRest(it *item, out *plan.Outcome) *message.Fault {
	s := it.staging
	fault := w.Stage(out.Sends, out.Failed, true)
	if fault == nil {
		fault = w.writeChunk(s, s.heldBack, nil)
	}
	s.heldBack = nil
	out.Sends = nil
	out.Failed = nil
	return fault
}

// mayFitLater reports whether an input whose sends have filled the store should wait for others to leave it.
func (it *item) mayFitLater() bool {
	s := it.staging
	if s == nil || !s.noRoom {
		return false
	}
	own := s.bytes + store.BodySize(it.body)
	return it.t.outlet.Backlog() > 0 || it.t.env.Store.Stats().Bytes > 2*own
}

// seal makes an instance's success durable.
func (w *worker) seal(it *item) {
	t := w.t
	s := it.staging
	t.mu.Lock()
	defer t.mu.Unlock()
	report := it.sendReport()
	s.sealed = true
	s.keepsInput = report != nil
	note := t.note(it)
	tx := t.env.Store.Begin()
	it.writeNotes(tx, note)
	if report != nil {
		t.outlet.Inputs().Keep(tx, report)
	}
	tx.Set(t.stagings, s.id, s.encode())
	earliest := it.affect().earliest
	it.effects.stage(tx, t.dead)
	tx.End(store.SyncedFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.timers.arm(earliest)
	}))
	it.effects = nil
	t.unlock(it)
}

// unstage moves an item's sealed chunks to the outbox.
func (w *worker) unstage(it *item) verdict {
	t := w.t
	s := it.staging
	const copiesOfAChunk = 4
	if !w.awaitMemory(it, copiesOfAChunk*s.largest) || !w.awaitEarlierSends() {
		return later
	}
	it.ran = true
	for s.next < s.end {
		full := func() bool { return t.env.Store.Exhausted() && t.outlet.Backlog() > 0 }
		if !w.awaitEndOf(full) {
			return later
		}
		sends, failed, err := t.readChunk(s)
		if err != nil {
			const problem = "%d of its sends are in the outbox, and the rest cannot follow: %v"
			return it.giveUp(message.Faultf(dead.Damaged, problem, s.shipped, err))
		}
		if w.unstageChunk(it, sends, failed) != nil {
			return later
		}
	}
	return finished
}

func (w *worker) unstageChunk(it *item, sends []message.Send, failed []plan.FailedPart) error {
	t := w.t
	s := it.staging
	for _, p := range failed {
		w.failPart(it, p)
	}
	var report *dispatch.Report
	if s.keepsInput {
		t.mu.Lock()
		report = it.sendReport()
		t.mu.Unlock()
	}
	tx := t.outlet.BeginStaged(s.id, it.key, s.shipped, sends, report)
	it.affect().stage(tx, t.dead)
	it.writeNotes(tx, nil)
	it.effects = nil
	tx.Delete(t.chunks, s.chunkKey(s.next))
	s.next++
	s.shipped += int64(len(sends))
	tx.Set(t.stagings, s.id, s.encode())
	synced := make(chan struct{})
	tx.End(store.SyncedFunc(func() { close(synced) }))
	if w.isolation != nil { // a message that gets further each time is no poison
		w.awaitAlone(synced)
		w.endIsolation(it, true)
	}
	w.Pause()
	defer w.Resume()
	select {
	case <-synced:
		return nil
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
}

// awaitEarlierSends lets the sends of a serial process's earlier instances reach the outbox first.
func (w *worker) awaitEarlierSends() bool {
	t := w.t
	t.mu.Lock()
	earlier := slices.Clone(t.settling)
	t.mu.Unlock()
	return w.awaitEndOf(func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return len(t.settling) > 0 && slices.Contains(earlier, t.settling[0])
	})
}

// awaitEndOf waits while a condition holds. It reports false if the trigger is stopping.
func (w *worker) awaitEndOf(holds func() bool) bool {
	if holds() {
		w.Pause()
		defer w.Resume()
		for holds() && adapter.Sleep(w.t.admitting, roomPoll) {
		}
	}
	return w.t.admitting.Err() == nil
}

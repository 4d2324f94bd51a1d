package store

import (
	"slices"

	"github.com/sluice/sluice/appliance/internal/store/wire"
)

// The records that one commit appends to a queue share a value in Badger, a
// segment, and completing one only changes the queue's ranges. So Badger's cost
// per key is paid per commit and not per message.
const (
	segmentLimit   = 64 << 10
	recordOverhead = 8
)

// planQueue works out a queue's next state and the ops that store it.
func (c *committer) planQueue(change *queueChange, now int64) {
	q := change.q
	next := q.state
	if len(change.completed) > 0 {
		next.done = slices.Clone(next.done) // readers hold the old one
	}
	for _, r := range change.completed {
		var fresh bool
		if next.done, fresh = next.done.add(r.Seq); !fresh {
			continue
		}
		next.count--
		next.bytes -= int64(r.size)
		if next.done.covers(r.segment) {
			c.ops = append(c.ops, op{key: segmentKey(q.id, r.segment.last)})
		}
	}
	if next.count == 0 {
		next.bytes = 0 // the size of a damaged record is unknown
	}
	for rest := change.appended; len(rest) > 0; {
		n, size := 1, rest[0].size
		for ; n < len(rest) && size+rest[n].size <= segmentLimit; n++ {
			size += rest[n].size
		}
		c.planSegment(q, rest[:n], next.last+1, now)
		next.last += uint64(n)
		next.count += int64(n)
		next.bytes += int64(size)
		rest = rest[n:]
	}
	next.mark = q.nextMark(next)
	change.next = next
	if len(change.completed)+len(change.appended) > 0 || next.mark != q.state.mark {
		start := len(c.scratch)
		c.scratch = q.encode(c.scratch, next)
		c.ops = append(c.ops, op{key: idKey(keyQueue, q.id), value: c.scratch[start:]})
	}
}

func (c *committer) planSegment(q *Queue, records []Record, first uint64, now int64) {
	seqs := span{first, first + uint64(len(records)) - 1}
	o, start := op{key: segmentKey(q.id, seqs.last)}, len(c.scratch)
	c.scratch = wire.Uint(wire.Int(c.scratch, now), uint64(len(records)))
	for i := range records {
		r := &records[i]
		r.Seq, r.segment, r.Time = first+uint64(i), seqs, now
		c.scratch = wire.Bytes(c.scratch, r.Head)
		if len(r.Body) > inlineLimit { // alone in its segment, and bound for a file
			c.scratch, o.tail = wire.Uint(c.scratch, uint64(len(r.Body))), r.Body
		} else {
			c.scratch = wire.Bytes(c.scratch, r.Body)
		}
	}
	o.value = c.scratch[start:]
	c.ops = append(c.ops, o)
}

// decodeSegment appends a segment's records from a sequence number on, less
// those that are done. If it is damaged they have neither head nor body, so that
// their reader can account for them and the queue moves on.
func decodeSegment(dst []Record, data []byte, from, last uint64, done ranges) []Record {
	kept, r := len(dst), wire.Read(data)
	stored := r.Int64()
	seqs := span{last - uint64(r.Count()) + 1, last}
	for seq := seqs.first; seq <= last && r.Err() == nil; seq++ {
		head, body := r.Bytes(), r.Bytes()
		if seq >= from && done.next(seq) == seq {
			receipt := Receipt{seq, seqs, len(head) + len(body) + recordOverhead}
			dst = append(dst, Record{Receipt: receipt, Time: stored, Head: head, Body: body})
		}
	}
	if r.Err() == nil {
		return dst
	}
	dst = dst[:kept]
	for seq := done.next(from); seq <= last; seq = done.next(seq + 1) {
		dst = append(dst, Record{Receipt: Receipt{Seq: seq, segment: span{from, last}}})
	}
	return dst
}

// read visits a queue's records from a sequence number on, a segment at a time.
func (q *Queue) read(state queueState, from uint64, visit func([]Record) bool) error {
	if from = state.done.next(from); from > state.last {
		return nil
	}
	var records []Record
	return q.s.db.scan(idKey(keySegment, q.id), segmentKey(q.id, from), func(key, value []byte) error {
		last := segmentSeq(key)
		if last > state.last {
			return errStop
		}
		records = decodeSegment(records[:0], value, from, last, state.done)
		from = last + 1
		if !visit(records) || last == state.last {
			return errStop
		}
		return nil
	})
}

package trigger

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/sluice/sluice/appliance/internal/delivery/retry"

	"github.com/sluice/sluice/appliance/internal/delivery/dispatch"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/wire"
)

const envelopeVersion = 1

// kind says what a record of a trigger's queue is.
type kind uint8

const (
	kindMessage     kind = iota
	kindJoined           // the parts of a join, one after the other in the body
	kindResumed          // a failed part of a split or an aggregate, tried again
	kindTimer            // a durable value whose time is due
	kindJoinTimeout      // a join whose time is up
)

// origin names a receive entry by its place and by a checksum of its connection and variable.
type origin struct {
	index int
	sum   uint32
}

// part is a stretch of a joined body.
type part struct {
	origin
	size        int
	contentType string
}

// envelope is all that is stored of an input but its body.
type envelope struct {
	kind   kind
	meta   message.Meta
	origin origin
	// round counts the returns from the dead letters.
	round int
	// since is when it was first stored, by the store's clock; 0 is the record's own time.
	since int64

	// The rest is for the other kinds.
	key    string // the serial key
	name   string // of the timer or the join
	resume []byte
	parts  []part

	// An input that waits has failed at a step, and takes its journal along.
	attempts retry.Attempts
	journal  map[string][]byte
	// failure is set in a report. The rest is then the envelope of the input that it is about.
	failure *dispatch.Failure
	// replayOf is the id of the message that this one, or the one that it is a part of, runs again.
	replayOf string
}

// reportMark is the resume record under which a report is stored. No plan can go
// on from it, so a reader that stops before the optional part runs no step.
var reportMark = []byte{0x7f}

func (o origin) encode(dst []byte) []byte {
	return wire.Uint(wire.Uint(dst, uint64(o.index)), uint64(o.sum))
}

func readOrigin(r *wire.Reader) origin { return origin{int(r.Uint() & 0xffffff), uint32(r.Uint())} }

func (e *envelope) encode(dst []byte) []byte {
	if e.failure != nil {
		return dispatch.AppendPart(e.failure.Append(e.encodeReport(dst)), e.failure.PartKeys, e.failure.Sender)
	}
	dst = e.encodeRequired(dst, e.kind, e.resume)
	if e.attempts.Count == 0 && len(e.journal) == 0 && len(e.parts) == 0 && e.replayOf == "" {
		return dst
	}
	dst = wire.Bool(e.encodeOptional(dst), false)
	if e.replayOf != "" {
		dst = wire.Bytes(dst, e.replayOf)
	}
	return dst
}

// encodeReport encodes all of a report about this input but its failure, which follows.
func (e *envelope) encodeReport(dst []byte) []byte {
	dst = e.encodeRequired(dst, kindResumed, reportMark)
	dst = wire.Bool(e.encodeOptional(dst), true)
	return wire.Bytes(wire.Uint(dst, uint64(e.kind)), e.resume)
}

func (e *envelope) encodeRequired(dst []byte, k kind, resume []byte) []byte {
	m := &e.meta
	dst = wire.Uint(dst, envelopeVersion)
	dst = wire.Uint(dst, uint64(k))
	dst = wire.Bytes(dst, m.ID)
	dst = wire.Bytes(dst, m.Topic)
	dst = wire.Bytes(dst, m.File)
	dst = wire.Int(dst, m.Time.UnixMicro())
	dst = wire.Bool(dst, m.Redelivered)
	dst = dispatch.AppendFields(dst, m.Headers)
	dst = e.origin.encode(dst)
	dst = wire.Int(dst, e.round)
	dst = wire.Int(dst, e.since)
	if k == kindMessage {
		return dst
	}
	dst = wire.Bytes(dst, e.key)
	dst = wire.Bytes(dst, e.name)
	dst = wire.Bytes(dst, resume)
	dst = wire.Uint(dst, uint64(len(e.parts)))
	for _, p := range e.parts {
		dst = wire.Int(p.encode(dst), p.size)
	}
	return dst
}

// encodeOptional appends what a reader of this version may leave unread.
func (e *envelope) encodeOptional(dst []byte) []byte {
	for _, p := range e.parts {
		dst = wire.Bytes(dst, p.contentType)
	}
	dst = e.attempts.Append(dst)
	dst = wire.Uint(dst, uint64(len(e.journal)))
	for key, value := range e.journal {
		dst = wire.Bytes(wire.Bytes(dst, key), value)
	}
	return dst
}

func (e *envelope) decode(head []byte, bodySize int) error {
	r := wire.Read(head)
	r.Version(envelopeVersion)
	e.kind = kind(r.Uint())
	e.meta = message.Meta{
		ID: r.Text(), Topic: r.Text(), File: r.Text(),
		Time: time.UnixMicro(r.Int64()), Redelivered: r.Bool(), Headers: dispatch.ReadFields(&r),
	}
	e.origin = readOrigin(&r)
	e.round = r.Int()
	e.since = r.Int64()
	if e.kind != kindMessage {
		e.key = r.Text()
		e.name = r.Text()
		e.resume = r.Bytes()
		for range r.Count() {
			e.parts = append(e.parts, part{origin: readOrigin(&r), size: r.Int()})
		}
	}
	if len(r.Rest()) > 0 {
		e.decodeOptional(&r)
	}
	if e.failure == nil && !e.fits(bodySize) {
		return wire.ErrDamaged
	}
	return r.Err()
}

func (e *envelope) decodeOptional(r *wire.Reader) {
	for i := range e.parts {
		e.parts[i].contentType = r.Text()
	}
	e.attempts = retry.ReadAttempts(r)
	for range r.Count() {
		if e.journal == nil {
			e.journal = map[string][]byte{}
		}
		key := r.Text()
		e.journal[key] = append([]byte{}, r.Bytes()...)
	}
	if r.Bool() {
		e.kind = kind(r.Uint())
		e.resume = r.Bytes()
		e.failure = dispatch.ReadFailure(r)
		e.failure.PartKeys, e.failure.Sender = dispatch.ReadPart(r)
	} else if len(r.Rest()) > 0 {
		e.replayOf = r.Text()
	}
}

// fits reports whether a body of a size holds all the parts.
func (e *envelope) fits(bodySize int) bool {
	for _, p := range e.parts {
		bodySize -= p.size
		if p.size < 0 || bodySize < 0 {
			return false
		}
	}
	return true
}

func (e *envelope) forgetAttempts() {
	e.attempts = retry.Attempts{}
	e.journal = nil
}

// listedID is the id by which people know a stored input.
func (e *envelope) listedID() string {
	if e.failure != nil {
		return e.failure.Letter + ".e"
	}
	return e.meta.ID
}

// sendID is what the ids of an instance's sends start with. A message that
// returns from the dead letters may send other things, so they get other ids.
func (e *envelope) sendID() string {
	if e.round == 0 {
		return e.listedID()
	}
	return e.listedID() + ".r" + strconv.Itoa(e.round)
}

func (e *envelope) contentType() string { return e.meta.Headers.Header("Content-Type") }

// source is where a message came from, for people.
func (e *envelope) source() string {
	if e.meta.File != "" {
		return e.meta.File
	}
	return e.meta.Topic
}

// newID makes a version 7 UUID, so that ids sort by time.
func newID(now time.Time) string {
	var id [16]byte
	fraction := uint64(now.Nanosecond()%1e6) << 12 / 1e6
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16|0x7000|fraction)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()>>2|1<<63)
	text := [36]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	hex.Encode(text[:], id[:4])
	hex.Encode(text[9:], id[4:6])
	hex.Encode(text[14:], id[6:8])
	hex.Encode(text[19:], id[8:10])
	hex.Encode(text[24:], id[10:])
	return string(text[:])
}

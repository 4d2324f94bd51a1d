// Package dead owns the dead letters: messages that cannot succeed, kept with
// their original bytes and the cause. A letter is written in the transaction
// that completes its message, and leaves only by being retried or dropped.
package dead

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/wire"
)

// The causes that no process raises.
const (
	Expired = "expired" // it waited longer than its trigger's expiry
	Poison  = "poison"  // the appliance died three times in a row while running it
	Damaged = "damaged" // the store cannot read it
	Removed = "removed" // a new bundle does not have its process, or its subscription
	NoRoom  = "no_room" // its sends do not fit in the store
)

const (
	version = 1
	prefix  = "dead/"
	// maxText bounds what is kept of a cause and of a receiver's answer.
	maxText = 16 << 10
)

// Letter is a dead letter.
type Letter struct {
	// ID is that of the message or of the send.
	ID      string    `json:"id"`
	Process string    `json:"process"`
	Time    time.Time `json:"time"`
	// Receiver is set for a send, and empty for an input.
	Receiver string `json:"receiver,omitempty"`
	// Target is the topic, file or path that it came from or was bound for.
	Target string `json:"target,omitempty"`
	Fault  string `json:"fault"`
	Step   string `json:"step,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Status and Answer are what a receiver said.
	Status int    `json:"status,omitempty"`
	Answer string `json:"answer,omitempty"`
	Size   int64  `json:"size"`
	// Stored is Time by the store's clock.
	Stored int64 `json:"stored"`
	// Queue names where Head and Body go when the letter is retried. It is empty
	// if Body is not the whole message.
	Queue string `json:"queue"`
	Head  []byte `json:"-"`
	Body  []byte `json:"-"`
}

// Box holds the dead letters of one process.
type Box struct {
	store   *store.Store
	space   *store.Space
	process string
}

// Open returns a process's box.
func Open(s *store.Store, process string) *Box {
	return &Box{s, s.Space(prefix+process, s.Account(process)), process}
}

// Boxes returns the boxes of all processes, even of those that are gone.
func Boxes(s *store.Store) (boxes []*Box) {
	for _, space := range s.Spaces(prefix) {
		boxes = append(boxes, &Box{s, space, strings.TrimPrefix(space.Name(), prefix)})
	}
	return boxes
}

// Process names the box's process.
func (b *Box) Process() string { return b.process }

// Len counts the letters.
func (b *Box) Len() int64 {
	count, _ := b.space.Len()
	return count
}

// Add puts a letter in the box. It copies the letter's bytes.
func (b *Box) Add(tx *store.Tx, l Letter) {
	l.Process = b.process
	l.Time = time.Now().UTC()
	l.Stored = b.store.Now()
	l.Size = store.BodySize(l.Body)
	if l.Fault == Damaged && l.Head == nil { // there is nothing to retry
		l.Queue = ""
	}
	l.Detail = l.Detail[:min(len(l.Detail), maxText)]
	l.Answer = l.Answer[:min(len(l.Answer), maxText)]
	cause, err := json.Marshal(l)
	if err != nil { // only a year beyond 9999 does that
		l.Time = time.Time{}
		cause, _ = json.Marshal(l)
	}
	value := wire.Uint(make([]byte, 0, len(cause)+len(l.Head)+len(l.Body)+16), version)
	tx.Set(b.space, l.ID, append(wire.Bytes(wire.Bytes(value, cause), l.Head), l.Body...))
}

func decode(id string, value []byte) (l Letter, err error) {
	r := wire.Read(value)
	r.Version(version)
	cause := r.Bytes()
	l.Head = r.Bytes()
	l.Body = r.Rest()
	err = r.Err()
	if err == nil {
		err = json.Unmarshal(cause, &l)
	}
	if err != nil {
		return Letter{}, fmt.Errorf("dead letter %s: %w", id, err)
	}
	return l, nil
}

// Get returns the letter with an id, if it is there.
func (b *Box) Get(id string) (l Letter, found bool, err error) {
	value, err := b.space.Get(id)
	if err != nil || value == nil {
		return Letter{}, false, err
	}
	l, err = decode(id, value)
	return l, err == nil, err
}

// Scan visits the letters in the order of their ids, from an id on, until visit
// returns false. One that cannot be read comes with the fault Damaged.
func (b *Box) Scan(from string, visit func(Letter) bool) error {
	return b.space.Scan(from, func(id string, value []byte) bool {
		l, err := decode(id, value)
		if err != nil {
			l = Letter{ID: id, Process: b.process, Fault: Damaged, Detail: err.Error()}
		}
		return visit(l)
	})
}

// Delete takes a letter out of the box.
func (b *Box) Delete(tx *store.Tx, id string) { tx.Delete(b.space, id) }

// Remove takes letters out of the box. If requeue is given, it is called for
// each, and says to which queue that letter returns.
func (b *Box) Remove(ctx context.Context, letters []Letter, requeue func(Letter) *store.Queue) error {
	queues := make([]*store.Queue, len(letters))
	for i := 0; i < len(letters) && requeue != nil; i++ {
		queues[i] = requeue(letters[i])
	}
	tx := b.store.Begin()
	for i, l := range letters {
		if queues[i] != nil {
			tx.Append(queues[i], l.Head, l.Body)
		}
		b.Delete(tx, l.ID)
	}
	return tx.Wait(ctx)
}

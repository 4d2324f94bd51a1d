package dispatch

import (
	"slices"
	"sync"

	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/wire"
)

// A process hears of the end of a send through its own queue, in the transaction
// that takes the send out of the outbox. The trigger makes those inputs' heads
// beforehand, so that they arrive even while the process is paused or gone.

const (
	// InputPrefix starts the name of a process's queue.
	InputPrefix = "in/"
	// KeptInputsPrefix starts the name of the space of a process's Inputs.
	KeptInputsPrefix = "inputs/"
	inputVersion     = 1
	// The first byte of a key there. An input with one send has no count.
	keyInput = "i"
	keyCount = "n"
)

// AppendThen adds to a send's Then the head of an input that its confirmation is to queue.
func AppendThen(then, head []byte) []byte { return wire.Bytes(then, head) }

// stageThen queues what follows a confirmation, and reports whether there is any.
func (e *entry) stageThen(tx *store.Tx) bool {
	for r := wire.Read(e.send.Then); len(r.Rest()) > 0; {
		tx.Append(e.queue.outlet.inputs.queue, r.Bytes(), nil)
	}
	return e.send.Then != nil
}

// Report is how a process wants to be told of a send that has become a dead letter.
type Report struct {
	// Head is that of the input which tells it. A Failure is appended to it.
	Head []byte
	// Input is the id under which Body is kept, until each send is confirmed,
	// dropped or reported.
	Input string
	Body  []byte
}

// Failure says why a message has become a dead letter.
type Failure struct {
	message.Fault
	// Input, if set, names the kept input. The process releases it.
	Input string
	// PartKeys and Sender are those of the send that has failed. They follow its stored form, at the end of a report.
	PartKeys []string
	Sender   []byte
}

// Append appends a failure in its stored form.
func (f *Failure) Append(dst []byte) []byte {
	const maxText = 16 << 10
	for _, text := range [...]string{f.Input, f.Letter, f.Name, f.Step, f.Detail[:min(len(f.Detail), maxText)]} {
		dst = wire.Bytes(dst, text)
	}
	dst = wire.Int(dst, f.Status)
	return wire.Bytes(dst, f.Body[:min(len(f.Body), maxText)])
}

// ReadFailure reads what Append wrote.
func ReadFailure(r *wire.Reader) *Failure {
	f := &Failure{Input: r.Text()}
	f.Fault = message.Fault{
		Letter: r.Text(), Name: r.Text(), Step: r.Text(), Detail: r.Text(), Status: r.Int(), Body: r.Bytes(), Blame: message.OnMessage,
	}
	return f
}

// stageReport tells the process that a send has become a dead letter, if it has asked.
func (e *entry) stageReport(tx *store.Tx, fault *message.Fault) {
	if e.report == nil {
		return
	}
	failure := Failure{Fault: *fault, Input: e.input}
	failure.Letter = e.id
	failure.Step = e.send.Step
	var body []byte
	if e.input == "" { // it fails a second time, so the send must stand in for the input
		body = e.record.Body
	}
	head := AppendPart(failure.Append(slices.Clone(e.report)), e.send.PartKeys, e.send.Sender)
	tx.Append(e.queue.outlet.inputs.queue, head, body)
}

// Inputs are the inputs that a process keeps while their sends are in the outbox,
// once each, for on_error and for their sources.
type Inputs struct {
	store *store.Store
	space *store.Space
	queue *store.Queue
	mu    sync.Mutex // from reading a count to writing it
}

func openInputs(s *store.Store, process string) *Inputs {
	account := s.Account(process)
	return &Inputs{store: s, space: s.Space(KeptInputsPrefix+process, account), queue: s.Queue(InputPrefix+process, account)}
}

// uses is what is known of an input that several sends have kept.
type uses struct {
	count    int
	reported bool
}

func (u uses) encode() []byte { return wire.Bool(wire.Int(nil, u.count), u.reported) }

func (in *Inputs) uses(id string) uses {
	value, _ := in.space.Get(keyCount + id) // without it, later reports have no input
	r := wire.Read(value)
	return uses{count: max(1, r.Int()), reported: r.Bool()}
}

func (in *Inputs) keep(tx *store.Tx, report *Report, count int) {
	value := wire.Uint(make([]byte, 0, len(report.Body)+1), inputVersion)
	tx.Set(in.space, keyInput+report.Input, append(value, report.Body...))
	if count > 1 {
		tx.Set(in.space, keyCount+report.Input, uses{count: count}.encode())
	}
}

// Body returns a kept input, and whether it is there.
func (in *Inputs) Body(id string) (body []byte, found bool) {
	value, _ := in.space.Get(keyInput + id) // the store reports damage
	r := wire.Read(value)
	r.Version(inputVersion)
	return r.Rest(), r.Err() == nil
}

// FirstReport reports whether none of an input's sends has been reported before.
func (in *Inputs) FirstReport(id string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	u := in.uses(id)
	if u.reported || u.count == 1 {
		return !u.reported
	}
	u.reported = true
	tx := in.store.Begin()
	tx.Set(in.space, keyCount+id, u.encode())
	tx.EndLazily(nil)
	return true
}

// BeginRelease begins a transaction in which one send no longer needs its input.
func (in *Inputs) BeginRelease(id string) *store.Tx { return in.beginUse(id, -1) }

// beginUse begins a transaction that changes the number of an input's users.
func (in *Inputs) beginUse(id string, change int) *store.Tx {
	in.mu.Lock()
	defer in.mu.Unlock()
	u := in.uses(id)
	u.count += change
	tx := in.store.Begin()
	if u.count > 0 {
		tx.Set(in.space, keyCount+id, u.encode())
		return tx
	}
	tx.Delete(in.space, keyInput+id)
	tx.Delete(in.space, keyCount+id)
	return tx
}

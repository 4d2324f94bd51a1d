// Package plan owns the running of a process: its checked tree compiled to Go
// closures over integer slots, and the instances that run them. An instance
// does nothing but its invokes. It returns what it wants done as an Outcome,
// so one that fails, or a scope in it that fails, leaves no trace.
package plan

import (
	"context"
	"time"

	"github.com/sluice/sluice/appliance/internal/message"
)

// Input is what one instance runs over. The instance never changes its bytes,
// and the Outcome may point into them.
type Input struct {
	Body []byte
	// Large, unless nil, takes the place of Body. A send that passes it on has it too.
	Large message.Large
	// Resources is nil where memory needs no care.
	Resources Resources
	Meta      message.Meta
	// Receive indexes the process's receive entries.
	Receive int
	// Joined holds the parts of a join that arrived, and replaces Body.
	Joined []Joined
	// Timer, instead of a body, is the key of a Change whose time is due.
	Timer string
	// LastDown, unless nil, tells a timer when messages from a connection last could not
	// have come, because that or the process was down. While it is down, that is now.
	LastDown func(connection string) time.Time
	// Resume is set when a FailedPart is tried again, and Body is then that
	// part's. It is also the Then of a send that has been confirmed.
	Resume []byte
	// WillRetry says that a fault leads to another attempt, so on_error waits.
	WillRetry bool
	// WaitWhole makes the whole instance wait when one of its parts has to, as it
	// always does in a serial process.
	WaitWhole bool
	// Round counts the returns from the dead letters. A part that has waited comes
	// back with the round of its instance.
	Round int
	// Journal is what earlier attempts of this round have given to Host.Record.
	Journal map[string][]byte
	// Failed, if set, is why the input or one of its sends has become a dead
	// letter outside an instance. No step runs but the compensations that the
	// journal owes, and on_error. It is the outcome's Fault.
	Failed *message.Fault
	// SendFailed says that it is a send. Its instance has succeeded, and owes nothing.
	SendFailed bool
	// Sender, if set, is the Send.Sender of that send.
	Sender []byte
	// WantsFailures says that the input's source is told of what fails for good.
	WantsFailures bool
	// Accounted asks for the outcome's Account.
	Accounted bool
	// Recorded says that it comes from history, and runs only to be compared: the clock
	// stands at its time, delays are skipped, and nothing is logged.
	Recorded bool
	// Trace hears of each step of a plan that CompileTraced has made. Lanes may call it side by side.
	Trace func(Event)
}

// Joined is one part of a join.
type Joined struct {
	Receive int
	Body    []byte
	// ContentType is the media type that the part came with, or "".
	ContentType string
}

// Change writes one durable value of a process: a $state document or a piece
// of an aggregate. Keys are opaque, and at most a few hundred bytes long.
type Change struct {
	Key string
	// Value is nil to delete the key, and its timer with it.
	Value []byte
	// Due, unless zero, asks for a run with Input.Timer set to Key at that time.
	// It holds, across restarts, until the key is written again.
	Due time.Time
}

// FailedPart is a part of a split, or the batch of an aggregate, that failed
// without failing its instance. If its fault waits it is parked, and runs again
// as an input of its own. If not it becomes a dead letter. A compensation that has
// to wait is parked in the same way, and has no Body.
type FailedPart struct {
	// ID is its id as an input and as a dead letter.
	ID     string
	Body   []byte
	Resume []byte
	Fault  *message.Fault

	// carries, unless zero, is the part whose entries of the journal Resume holds.
	carries digest
}

// SeenKey is the duplicate key of a part that has succeeded.
type SeenKey struct {
	Key    string
	Window time.Duration
}

// Tally counts what an instance has passed over on purpose.
type Tally struct {
	// Filtered counts the instance, or the parts of it, that a filter has ended.
	Filtered int
	// Duplicates counts the parts whose key had been seen.
	Duplicates int
	// Empty counts the splits that found a list without entries.
	Empty int
}

// Add adds the counts of another tally.
func (t *Tally) Add(other Tally) {
	t.Filtered += other.Filtered
	t.Duplicates += other.Duplicates
	t.Empty += other.Empty
}

// Outcome is what an instance wants done. All of it takes effect with the
// input's completion, or none of it. It is valid until Release.
type Outcome struct {
	// Sends are in their written order. After a fault they are on_error's.
	Sends   []message.Send
	Reply   *message.Reply
	Changes []Change
	Failed  []FailedPart
	Seen    []SeenKey
	Tally   Tally
	// Fault is the fault that nothing caught. If it waits and is not Input.Failed,
	// nothing has been compensated for it, on_error has not run, and the rest of the
	// outcome is empty.
	Fault   *message.Fault
	Account Account
	// Sender is the part or the batch of Input.Sender, as a FailedPart has its Body.
	Sender []byte

	frame *frame
}

// Failing returns the outcome with nothing but a fault, for a host that cannot carry it out.
func (o *Outcome) Failing(fault *message.Fault) Outcome {
	return Outcome{Fault: fault, Account: Account{Path: o.Account.Path, Keys: o.Account.Keys, Calls: o.Account.Calls}, frame: o.frame}
}

// Release gives the outcome's memory back for reuse.
func (o *Outcome) Release() {
	if f := o.frame; f != nil {
		f.release()
	}
}

// Host is what an instance needs of its surroundings. The lanes of a fork may
// call it side by side.
type Host interface {
	// Invoke sends a request and waits for the answer. An error that is no
	// *Fault counts as unreachable. The plan calls it between Pause and Resume.
	Invoke(ctx context.Context, request *message.Send) (message.Response, error)

	// Lock waits until no other instance of the process holds the named lock.
	// An instance takes at most one, before its first Load, and calls Lock
	// between Pause and Resume only if TryLock has failed. The host unlocks once
	// Load would return the outcome's Changes, and must then commit completions
	// in the order in which they held the lock.
	Lock(ctx context.Context, name string) error
	// TryLock is Lock if that would not wait.
	TryLock(name string) bool
	// Load returns the value last written under a key of this process, or nil.
	// The instance does not change it.
	Load(key string) ([]byte, error)

	// Seen reports whether an earlier outcome had this duplicate key, within its
	// window. The instance holds the lock of the whole process.
	Seen(key string) (bool, error)
	// Record writes a key of the input's journal, or deletes it if value is nil,
	// and waits until that is durable. The host keeps value. The journal ends
	// with the input's completion. The plan calls it between Pause and Resume.
	Record(ctx context.Context, key string, value []byte) error

	// Pause gives up one compute slot, and Resume waits for one. A run starts
	// and ends holding one. A lane on its own goroutine starts with Resume and
	// ends with Pause.
	Pause()
	Resume()
}

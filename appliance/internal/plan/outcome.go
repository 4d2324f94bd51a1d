// Package plan owns the running of a process: its checked tree compiled to Go
// closures over integer slots, and the instances that run them. An instance
// does nothing but its invokes. It returns what it wants done as an Outcome,
// so one that fails, or a scope in it that fails, leaves no trace.
package plan

import (
	"context"
	"strings"
	"time"
)

// Field is a name with a text value.
type Field struct{ Name, Value string }

// Fields is a short list of fields. It may be shared, so nobody changes one.
type Fields []Field

// Get returns the value of the first field of that name, or "".
func (f Fields) Get(name string) string {
	for i := range f {
		if f[i].Name == name {
			return f[i].Value
		}
	}
	return ""
}

// Header is Get without regard to case.
func (f Fields) Header(name string) string {
	for i := range f {
		if strings.EqualFold(f[i].Name, name) {
			return f[i].Value
		}
	}
	return ""
}

// Meta is what a process reads as $meta.
type Meta struct {
	ID          string
	Topic       string
	File        string
	Time        time.Time
	Redelivered bool
	Headers     Fields
	// Device, unless empty, stands in for the name of the site's device.
	Device string
}

// Input is what one instance runs over. The instance never changes its bytes,
// and the Outcome may point into them.
type Input struct {
	Body []byte
	Meta Meta
	// Receive indexes the process's receive entries.
	Receive int
	// Joined holds the parts of a join that arrived, and replaces Body.
	Joined []Joined
	// Timer, instead of a body, is the key of a Change whose time is due.
	Timer string
	// Resume is set when a FailedPart is tried again; Body is then that part's.
	Resume []byte
	// WillRetry says that a fault leads to another attempt, so on_error waits.
	WillRetry bool
}

// Joined is one part of a join.
type Joined struct {
	Receive int
	Body    []byte
}

// Param is a value bound to a placeholder of a statement or a lookup.
type Param struct {
	Name, Value string
	// Null is set when the expression selected nothing, or a JSON null.
	Null bool
}

// Send is a message for a connection, as a send or an invoke made it. It is
// plain data, so that an outbox can store it.
type Send struct {
	// To names the connection.
	To string
	// Target is the topic, the file name or the path below the connection's
	// URL. Values from messages are already escaped.
	Target string
	// Fields are the adapter's other fields as written: qos, method, sql.
	Fields  Fields
	Headers Fields
	Params  []Param
	Body    []byte
	// ContentType is the media type of Body, or "" if that is unknown.
	ContentType string
	// Interface and Namespace are matched by receiver rules.
	Interface, Namespace string
	// Priority is the send's own, or else its trigger's.
	Priority int
}

// Response is the answer to an invoke.
type Response struct {
	// Body may be XML, JSON or CSV. The instance keeps it until it is released.
	Body []byte
}

// Reply is an instance's answer to its caller.
type Reply struct {
	Body        []byte
	ContentType string
	// Status is an HTTP status, or 0 for the adapter's default.
	Status  int
	Headers Fields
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
// without failing its instance. It becomes a dead letter of its own.
type FailedPart struct {
	Body   []byte
	Resume []byte
	Fault  *Fault
}

// Outcome is what an instance wants done. All of it takes effect with the
// input's completion, or none of it. It is valid until Release.
type Outcome struct {
	// Sends are in their written order. After a fault they are on_error's.
	Sends   []Send
	Reply   *Reply
	Changes []Change
	Failed  []FailedPart
	// Fault is the fault that nothing caught.
	Fault *Fault

	frame *frame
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
	Invoke(ctx context.Context, request *Send) (Response, error)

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

	// Pause gives up one compute slot, and Resume waits for one. A run starts
	// and ends holding one. A lane on its own goroutine starts with Resume and
	// ends with Pause.
	Pause()
	Resume()
}

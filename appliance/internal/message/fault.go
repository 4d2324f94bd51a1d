package message

import (
	"fmt"
	"time"
)

// The built-in faults.
const (
	Malformed   = "malformed"   // a message cannot be read
	Invalid     = "invalid"     // it fails its schema, or a value cannot be used
	Translate   = "translate"   // a stylesheet or an operator failed
	Timeout     = "timeout"     // a limit on time or on rounds was reached
	Unreachable = "unreachable" // a receiver is down; worth trying again
	Rejected    = "rejected"    // a receiver answered no
	Memory      = "memory"      // a message needs more memory than the appliance has
	Expired     = "expired"     // it has waited too long to be of use
	Panic       = "panic"       // a fault in Sluice itself
)

// Fault is why an instance, or a scope in it, failed. A process reads it as
// $fault.
type Fault struct {
	Name string
	// Step is the place of the step that failed; the plan fills it in.
	Step   string
	Detail string
	// Status and Body are what a receiver answered, or what a signal carried.
	Status int
	Body   []byte
	// Blame says whose trouble a failed send or invoke is.
	Blame Blame
	// RetryAfter is how long the receiver has asked to be left alone, or 0.
	RetryAfter time.Duration
	// Letter is the id of the dead letter that the fault has made, for on_error.
	Letter string
}

// Blame says whose trouble a failed send or invoke is, and so whether it waits.
// It is apart from the fault's name, which is what a catch goes by.
type Blame uint8

const (
	// ByName makes an unreachable fault Undecided, and blames the message for any other.
	ByName Blame = iota
	// OnMessage is final: the message becomes a dead letter.
	OnMessage
	// Undecided may be the message or the receiver, as with HTTP 500, 403 or a
	// timeout. The message waits, and uses up patience while others get through.
	Undecided
	// OnReceiver is a receiver that turns requests away, as with HTTP 401, 429
	// and 503, or a missing grant. The message waits, and never uses up patience.
	OnReceiver
	// OnLink is OnReceiver for a request that never left, because there is no
	// link or the login was refused. No other request would get through either.
	OnLink
)

// Blamed returns the fault's blame, which is never ByName.
func (f *Fault) Blamed() Blame {
	switch {
	case f.Blame != ByName:
		return f.Blame
	case f.Name == Unreachable:
		return Undecided
	}
	return OnMessage
}

// Waits reports whether a message with this fault waits and is tried again,
// unless a catch takes the fault.
func (f *Fault) Waits() bool { return f.Blamed() != OnMessage }

// Faultf makes a fault.
func Faultf(name, format string, args ...any) *Fault {
	return &Fault{Name: name, Detail: fmt.Sprintf(format, args...)}
}

func (f *Fault) Error() string {
	text := f.Name
	if f.Detail != "" {
		text += ": " + f.Detail
	}
	if f.Step != "" {
		text = f.Step + ": " + text
	}
	return text
}

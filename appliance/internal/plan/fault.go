package plan

import "fmt"

// The built-in faults.
const (
	Malformed   = "malformed"   // a message cannot be read
	Invalid     = "invalid"     // it fails its schema, or a value cannot be used
	Translate   = "translate"   // a stylesheet or an operator failed
	Timeout     = "timeout"     // a limit on time or on rounds was reached
	Unreachable = "unreachable" // a receiver is down; worth trying again
	Rejected    = "rejected"    // a receiver answered no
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
}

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

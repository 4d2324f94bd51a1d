package adapter

import (
	"errors"
	"time"

	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/site"
)

// ErrClosed fails the sends that are unconfirmed when their connection is
// closed. It is an outage like any other.
var ErrClosed = errors.New("the connection is closed")

// ErrNoSource is what a connection says to a receive entry that is not its own.
var ErrNoSource = errors.New("the connection cannot be received from in this way")

// Unavailable is why an inbox takes no message for now, in words fit for a caller.
type Unavailable string

func (u Unavailable) Error() string { return string(u) }

// TooLarge is the fault of a message that is past limits.size.
func TooLarge(size, limit int64) *plan.Fault {
	return plan.Faultf(plan.Malformed, "the message has %d bytes, and limits.size allows %s", size, site.FormatSize(limit))
}

// Rejectf makes the error of a send or an invoke that can never succeed.
func Rejectf(format string, args ...any) error {
	return plan.Faultf(plan.Rejected, format, args...)
}

// Rejection returns the fault if err says that trying again is useless. It
// returns nil for an outage, which is retried for ever.
func Rejection(err error) *plan.Fault {
	if f, ok := errors.AsType[*plan.Fault](err); ok && f.Name != plan.Unreachable && f.Name != plan.Timeout {
		return f
	}
	return nil
}

// Busy is an outage whose receiver has said how long it will last.
type Busy struct {
	Err  error
	Wait time.Duration
}

func (b *Busy) Error() string { return b.Err.Error() }

func (b *Busy) Unwrap() error { return b.Err }

// RetryAfter returns how long the receiver asked to be left alone, or 0.
func RetryAfter(err error) time.Duration {
	if b, ok := errors.AsType[*Busy](err); ok {
		return b.Wait
	}
	return 0
}

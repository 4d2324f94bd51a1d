package adapter

import (
	"context"
	"time"
)

// Grace is how long a source that is told to stop waits to hear about the
// messages that it has handed over.
const Grace = 10 * time.Second

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Linger returns a context that ends Grace after ctx does.
func Linger(ctx context.Context) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(late, Grace)
		cancel()
	})
	return late, func() {
		stop()
		cancel()
	}
}

// Store hands over one message and waits until it is stored, or late has ended.
func Store(ctx, late context.Context, in Inbox, m *Message) error {
	result := make(chan error, 1)
	m.Stored = func(err error) { result <- err }
	if err := in.Put(ctx, m); err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-late.Done():
		return late.Err()
	}
}

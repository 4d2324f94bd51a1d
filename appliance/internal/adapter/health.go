package adapter

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// Health turns many failed attempts, by many users of one connection, into one
// log line when trouble starts and one when it is over for all of them.
type Health struct {
	Log zerolog.Logger
	// What is the subject of the lines: "the broker".
	What string

	mu    sync.Mutex
	down  map[string]bool
	since time.Time
}

// Report records how an attempt by one user went.
func (h *Health) Report(user string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err != nil && len(h.down) == 0:
		h.down, h.since = map[string]bool{user: true}, time.Now()
		h.Log.Warn().Err(err).Msg(h.What + " is down; trying again until it is back")
	case err != nil:
		h.down[user] = true
	case h.down[user]:
		if delete(h.down, user); len(h.down) == 0 {
			h.Log.Info().Str("after", time.Since(h.since).Round(time.Millisecond).String()).Msg(h.What + " is back")
		}
	}
}

// Forget drops a user that has stopped trying.
func (h *Health) Forget(user string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.down, user)
}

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

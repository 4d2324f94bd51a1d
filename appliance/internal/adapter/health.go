package adapter

import (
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

	mu          sync.Mutex
	down        map[string]bool
	since, said time.Time
	announced   bool // this trouble has had its line
}

// calm is the least time between two lines that say "down", so that a link
// that flaps does not fill the log.
const calm = 30 * time.Second

// Report records how an attempt by one user went. A rejection is an answer, so
// it counts as being up.
func (h *Health) Report(user string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil || Rejection(err) != nil {
		if delete(h.down, user); len(h.down) == 0 && h.announced {
			h.announced = false
			h.Log.Info().Str("after", time.Since(h.since).Round(time.Millisecond).String()).Msg(h.What + " is back")
		}
		return
	}
	if len(h.down) == 0 {
		h.down, h.since = map[string]bool{}, time.Now()
	}
	if h.down[user] = true; !h.announced && time.Since(h.said) >= calm {
		h.announced, h.said = true, time.Now()
		h.Log.Warn().Err(err).Msg(h.What + " is down; trying again until it is back")
	}
}

// DownFor returns how long the present trouble has lasted, or 0.
func (h *Health) DownFor() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.down) == 0 {
		return 0
	}
	return time.Since(h.since)
}

// Forget drops a user that has stopped trying.
func (h *Health) Forget(user string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.down, user)
}

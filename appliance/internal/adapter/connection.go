package adapter

import (
	"github.com/rs/zerolog"
)

// Env is what a connection is told about the appliance that opens it.
type Env struct {
	// Name is the connection's name, and Device the appliance's.
	Name, Device string
	// Site is the folder that relative paths start from.
	Site string
	// State is a folder inside the store's for what sources must remember
	// across restarts. All connections may share it; it is made when needed.
	State string
	Log   zerolog.Logger
	// Up, unless nil, is called when a sender's link has come back, so that the
	// outbox need not sit out its pause. It must not block.
	Up func()
}

// Subscriber says for whom a source is made.
type Subscriber struct {
	// Process is the process's name.
	Process string
	// Replies says that the process has a reply step, so callers wait for it.
	Replies bool
}

package process

import "time"

// Trigger says how a process takes its messages. A count of 0 was not written,
// and leaves the choice to the appliance.
type Trigger struct {
	Volatile bool
	// Serial keeps queue order: per Key if there is one, else throughout.
	Serial bool
	Key    *Expr
	// Priority is higher for what is more urgent; the default is 0.
	Priority int

	Threads, Cache, Refill, AckQueue int
	// CacheBytes caps the cache by size.
	CacheBytes int64

	Retries int
	// Backoff is the first pause between attempts. It doubles up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
	// Expiry is the age at which a waiting message becomes a dead letter.
	Expiry time.Duration

	Duplicates *Duplicates
	Join       *Join
}

// Duplicates drops a message whose key was seen within the window.
type Duplicates struct {
	Key    *Expr
	Window time.Duration
}

// JoinMode says which parts a join waits for.
type JoinMode uint8

// The modes of a join.
const (
	JoinAll     JoinMode = iota // one message from every receive entry
	JoinAny                     // each message, as it comes
	JoinOnlyOne                 // the first message; others are dropped until the timeout
)

// JoinTimeout says what becomes of the parts of a join that was not completed.
type JoinTimeout uint8

// The ways in which a join may time out.
const (
	TimeoutDead JoinTimeout = iota // they become dead letters
	TimeoutRun                     // the process runs with the parts that came
	TimeoutDrop                    // they are dropped
)

// Join brings together the messages of several receive entries that have the
// same Receive.Key.
type Join struct {
	Mode      JoinMode
	Timeout   time.Duration
	OnTimeout JoinTimeout
}

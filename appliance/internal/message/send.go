package message

import (
	"bytes"
	"time"
)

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
	// Large, unless nil, takes the place of Body. Only an adapter.Streamer is given one.
	Large Large
	// ContentType is the media type of Body, or "" if that is unknown.
	ContentType string
	// Interface and Namespace are matched by receiver rules.
	Interface, Namespace string
	// Priority is the send's own, or else its trigger's.
	Priority int
	// Step is the place of the step that made it.
	Step string
	// Key is an invoke's idempotency key. It is the same for each attempt, and
	// differs for each message, part, step and round. A send has its id instead.
	Key string
	// Waited is how long it has lain in a queue, or its input has. It is not stored.
	Waited time.Duration
	// Part is not 0 for a send of a part that fails alone, and is the same for all of that part's. It is not stored.
	Part uint64
	// PartKeys are the duplicate keys of the parts that made it. They are freed if it becomes a dead letter.
	PartKeys []string
	// Sender, if set, is the stored part or batch that made it. If the send becomes a
	// dead letter, that is reported in place of the whole input.
	Sender []byte
	// Then, if set, is the Input.Resume of the steps that run once a send is confirmed.
	Then []byte
	// Alert marks a send of on_error or of a compensation. If it fails for good,
	// on_error does not run for it.
	Alert bool
}

// Response is the answer to an invoke.
type Response struct {
	// Body may be XML, JSON or CSV. The instance keeps it until it is released.
	Body []byte
	// ContentType is the media type that the receiver gave Body, or "".
	ContentType string
	// Status and Headers are what the receiver's protocol has of them.
	Status  int
	Headers Fields
}

// ContentEncoding is the header of a send whose body is compressed. Its value names the method.
const ContentEncoding = "content-encoding"

// Reply is an instance's answer to its caller.
type Reply struct {
	Body        []byte
	ContentType string
	// Status is an HTTP status, or 0 for the adapter's default.
	Status  int
	Headers Fields
}

// Content returns the send's body, wherever that is.
func (s *Send) Content() Large {
	if s.Large != nil {
		return s.Large
	}
	return bytes.NewReader(s.Body)
}

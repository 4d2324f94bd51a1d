package site

import (
	"strconv"
	"time"

	"github.com/sluice/sluice/appliance/internal/doc"
	"github.com/sluice/sluice/appliance/internal/sandbox"
)

// Limits bounds what one message may cost. The defaults are those of the
// packages that enforce them.
type Limits struct {
	Size     int64         // bytes of a message
	Depth    int           // nesting of a message
	Entities int64         // bytes that XML entities may expand to
	Memory   int64         // bytes of a translation's memory
	Time     time.Duration // of a translation, before the allowance for its input's size
	Output   int64         // bytes of a translation's result
}

// Doc gives the limits on reading a message.
func (l Limits) Doc() doc.Limits {
	return doc.Limits{Size: int(l.Size), Depth: l.Depth, Entities: int(l.Entities)}
}

// Sandbox gives the limits on a translation.
func (l Limits) Sandbox() sandbox.Limits {
	return sandbox.Limits{Memory: l.Memory, Time: l.Time, Output: l.Output}
}

func limitsType() Type[Limits] {
	readable := Positive(Size()).Check(func(d *Decoder, n *Node, size *int64) {
		if *size > doc.MaxSize {
			d.Errorf(n.Pos, "%q can be at most %s", d.key, FormatSize(doc.MaxSize))
		}
	})
	return Object("limits", "What one message may cost. A message past a limit fails with an error that names the setting.",
		Key("size", readable, func(l *Limits) *int64 { return &l.Size },
			"The largest message, up to "+FormatSize(doc.MaxSize)+".").Default(FormatSize(doc.DefaultSize)),
		Key("depth", Int(1, doc.MaxDepth), func(l *Limits) *int { return &l.Depth },
			"The deepest nesting of a message.").Default(strconv.Itoa(doc.DefaultDepth)),
		Key("entities", readable, func(l *Limits) *int64 { return &l.Entities },
			"How much the entities and attribute defaults of an XML message may add to it.").Default(FormatSize(doc.DefaultEntities)),
		Key("memory", Positive(Size()), func(l *Limits) *int64 { return &l.Memory },
			"The memory of one translation.").Default(FormatSize(sandbox.DefaultMemory)),
		Key("time", Positive(Duration()), func(l *Limits) *time.Duration { return &l.Time },
			"How long one translation may run, plus a second for each MiB of its input.").Default(sandbox.DefaultTime.String()),
		Key("output", Positive(Size()), func(l *Limits) *int64 { return &l.Output },
			"The largest result of one translation.").Default(FormatSize(sandbox.DefaultOutput)),
	)
}

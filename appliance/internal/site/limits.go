package site

import "time"

// Limits bounds what one message may cost. Zero stands for the default of the
// package that enforces the limit.
type Limits struct {
	Size     int64         // bytes of a message
	Depth    int           // nesting of a message
	Entities int64         // bytes that XML entities may expand to
	Memory   int64         // bytes of a translation's memory
	Time     time.Duration // of a translation, before the allowance for its input's size
	Output   int64         // bytes of a translation's result
}

func limitsType() Type[Limits] {
	return Object("limits", "What one message may cost. A message past a limit fails with an error that names the setting.",
		Key("size", Positive(Size()), func(l *Limits) *int64 { return &l.Size }, "The largest message.").Default("64MiB"),
		Key("depth", Int(1, 100_000), func(l *Limits) *int { return &l.Depth }, "The deepest nesting of a message."),
		Key("entities", Positive(Size()), func(l *Limits) *int64 { return &l.Entities }, "How much text the entities of an XML message may expand to."),
		Key("memory", Positive(Size()), func(l *Limits) *int64 { return &l.Memory }, "The memory of one translation."),
		Key("time", Positive(Duration()), func(l *Limits) *time.Duration { return &l.Time }, "How long one translation may run, plus a second for each MiB of its input."),
		Key("output", Positive(Size()), func(l *Limits) *int64 { return &l.Output }, "The largest result of one translation."),
	)
}

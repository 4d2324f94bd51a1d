package plc

import (
	"bytes"
	"cmp"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
)

// Gap is a time in which values may have been missed.
type Gap struct {
	From, To time.Time
	Cause    string
}

// AppendTo adds the gap to a message that has other members already.
func (g *Gap) AppendTo(text []byte) []byte {
	text = appendTime(append(text, `,"gap":{"from":`...), g.From)
	text = appendTime(append(text, `,"to":`...), g.To)
	return append(adapter.AppendString(append(text, `,"cause":`...), g.Cause), '}')
}

// Reporter turns readings into messages, and holds back what is within its deadband.
// It has no clock of its own.
type Reporter struct {
	tags        []reportedTag
	byException bool
	heartbeat   time.Duration
	// beat is when all tags were last reported, or zero before the first reading.
	beat time.Time

	// marked says that a tag has become bad without a reading.
	marked bool

	chosen []*reportedTag  // those of the message being made
	size   int             // of the last message
	bad    adapter.BadTags // of the last message
}

type reportedTag struct {
	Tag
	key    []byte // its name as JSON, with the colon
	latest Reading
	// told is its last report, if reports are by exception.
	told Reading
}

func (r *Reading) known() bool { return len(r.Value) > 0 || r.Bad != "" }

// set copies a reading, whose value its maker may reuse.
func (r *Reading) set(from *Reading) {
	value := append(r.Value[:0], from.Value...)
	*r = *from
	r.Value = value
}

// NewReporter returns a reporter that has reported nothing yet.
func NewReporter(tags []Tag, reporting Reporting) *Reporter {
	r := &Reporter{tags: make([]reportedTag, len(tags)), heartbeat: reporting.Heartbeat}
	for i, tag := range tags {
		tag.Deadband = cmp.Or(tag.Deadband, reporting.Deadband)
		r.byException = r.byException || tag.Deadband != nil
		r.tags[i] = reportedTag{Tag: tag, key: append(adapter.AppendString(nil, tag.Name), ':')}
	}
	if r.byException {
		r.heartbeat = cmp.Or(r.heartbeat, DefaultHeartbeat)
	}
	return r
}

// Message returns the message of one reading of some tags, with nothing held back.
func Message(at time.Time, tags []Tag, readings []Reading) []byte {
	r := NewReporter(tags, Reporting{})
	r.byException = false
	r.marked = true // so that there is a message even with no tags
	return r.Report(at, at, readings, nil)
}

// Due returns when the next heartbeat is, or zero if there is none.
func (r *Reporter) Due() time.Time {
	if r.heartbeat == 0 || r.beat.IsZero() {
		return time.Time{}
	}
	return r.beat.Add(r.heartbeat)
}

func (r *Reporter) beats(now time.Time) bool {
	due := r.Due()
	return !due.IsZero() && !now.Before(due)
}

// Report takes readings, at most one for each tag, and returns their message, or
// nil if there is nothing to say. The message's time is at.
func (r *Reporter) Report(now, at time.Time, readings []Reading, gap *Gap) []byte {
	r.chosen = r.chosen[:0]
	for i := range readings {
		tag := &r.tags[readings[i].Tag]
		tag.latest.set(&readings[i])
		if !r.byException || tag.hasMoved() {
			r.chosen = append(r.chosen, tag)
		}
	}
	switch {
	case r.beats(now):
		r.beat = now
		r.chooseAll()
	case r.beat.IsZero() && len(readings) > 0:
		r.beat = now
	}
	if len(r.chosen) == 0 && gap == nil && !r.marked {
		return nil
	}
	r.marked = false
	if r.byException {
		for _, tag := range r.chosen {
			tag.told.set(&tag.latest)
		}
	}
	return r.write(at, gap)
}

func (r *Reporter) chooseAll() {
	r.chosen = r.chosen[:0]
	for i := range r.tags {
		if r.tags[i].latest.known() {
			r.chosen = append(r.chosen, &r.tags[i])
		}
	}
}

func (t *reportedTag) hasMoved() bool {
	switch {
	case !t.told.known(), t.told.Bad != t.latest.Bad, t.told.Quality != t.latest.Quality:
		return true
	case bytes.Equal(t.told.Value, t.latest.Value):
		return false
	}
	return t.Deadband.exceeded(t.told.Value, t.latest.Value)
}

// forget has each tag reported at its next reading.
func (r *Reporter) forget() {
	for i := range r.tags {
		r.tags[i].told = Reading{}
	}
}

func (r *Reporter) write(at time.Time, gap *Gap) []byte {
	m := object{text: appendTime(append(make([]byte, 0, r.size+r.size/16), `{"time":`...), at)}
	m.text = append(m.text, `,"values":{`...)
	m.open = true
	for _, tag := range r.chosen {
		if tag.latest.Bad == "" {
			m.text = append(m.member("values", tag.key), tag.latest.Value...)
		}
	}
	m.close()
	// A tag is named for as long as it is bad, so that no one takes its silence for steadiness.
	r.bad = adapter.BadTags{}
	for i := range r.tags {
		if tag := &r.tags[i]; tag.latest.Bad != "" {
			if r.bad.BadCount == 0 {
				r.bad.FirstBad = tag.Name + ": " + tag.latest.Bad
			}
			r.bad.BadCount++
			m.text = adapter.AppendString(m.member("bad", tag.key), tag.latest.Bad)
		}
	}
	m.close()
	for _, tag := range r.chosen {
		if tag.latest.Quality != "" {
			m.text = adapter.AppendString(m.member("quality", tag.key), tag.latest.Quality)
		}
	}
	m.close()
	// The tags of one scan mostly have one time.
	var last time.Time
	var lastText []byte
	for _, tag := range r.chosen {
		if tag.latest.Time.IsZero() || tag.latest.Time.Equal(at) {
			continue
		}
		if !tag.latest.Time.Equal(last) {
			last = tag.latest.Time
			lastText = appendTime(lastText[:0], last)
		}
		m.text = append(m.member("times", tag.key), lastText...)
	}
	m.close()
	if gap != nil {
		m.text = gap.AppendTo(m.text)
	}
	m.text = append(m.text, '}')
	r.size = len(m.text)
	return m.text
}

// object writes the parts of a message, each of which exists only if it has a member.
type object struct {
	text []byte
	open bool
}

// member returns the text up to where the member's value goes.
func (o *object) member(part string, key []byte) []byte {
	switch {
	case !o.open:
		o.open = true
		o.text = append(o.text, `,"`+part+`":{`...)
	case o.text[len(o.text)-1] != '{':
		o.text = append(o.text, ',')
	}
	return append(o.text, key...)
}

func (o *object) close() {
	if o.open {
		o.open = false
		o.text = append(o.text, '}')
	}
}

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

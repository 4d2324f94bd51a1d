package logging

import "bytes"

// backlogSize is under three seconds of a line at 115200 baud, and half a
// minute at 9600.
const backlogSize = 32 << 10

const levels = Error - Debug + 1

// backlog holds events in order. When it is full, the oldest of the least
// severe go first.
type backlog struct {
	queues  [levels][]waiting
	sizes   [levels]int
	next    uint64
	dropped [levels]int64
}

type waiting struct {
	order uint64
	event []byte
}

// levelOf reads the member that zerolog writes first.
func levelOf(event []byte) Level {
	rest, _ := bytes.CutPrefix(event, []byte(`{"level":"`))
	name, _, _ := bytes.Cut(rest, []byte(`"`))
	return levelNamed(string(name))
}

func levelNamed(name string) Level {
	switch name {
	case "trace", "debug", "TRC", "DBG":
		return Debug
	case "warn", "WRN":
		return Warn
	case "error", "fatal", "panic", "ERR", "FTL", "PNC":
		return Error
	}
	return Info
}

func (b *backlog) add(level Level, event []byte) {
	own, room := level-Debug, backlogSize
	for i := own + 1; i < levels; i++ {
		room -= b.sizes[i]
	}
	if len(event) > room {
		b.dropped[own]++
		return
	}
	b.next++
	b.queues[own] = append(b.queues[own], waiting{b.next, bytes.Clone(event)})
	b.sizes[own] += len(event)
	for i := own; i >= 0; i-- {
		for b.sizes[i] > room {
			b.remove(i)
			b.dropped[i]++
		}
		room -= b.sizes[i]
	}
}

func (b *backlog) remove(i Level) []byte {
	event := b.queues[i][0].event
	b.queues[i][0], b.queues[i] = waiting{}, b.queues[i][1:]
	b.sizes[i] -= len(event)
	return event
}

// take removes the oldest event, or returns nil.
func (b *backlog) take() []byte {
	oldest := Level(-1)
	for i, q := range b.queues {
		if len(q) > 0 && (oldest < 0 || q[0].order < b.queues[oldest][0].order) {
			oldest = Level(i)
		}
	}
	if oldest < 0 {
		return nil
	}
	return b.remove(oldest)
}

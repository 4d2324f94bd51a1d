package link

import (
	"sync"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

// chunk is a piece of what waits to be written. Chunks are pooled, so that a
// burst allocates nothing and an idle link holds nothing.
type chunk struct {
	size  int
	bytes [2*bufferSize - 8]byte
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// Write takes one whole packet from paho. It never blocks and never fails:
// failures reach paho through Read.
func (w *wire) Write(packet []byte) (int, error) {
	switch packet[0] >> 4 {
	case packets.Pingreq: // watch does the pinging
	case packets.Publish, packets.Puback, packets.Pubrec:
		w.queue(packet, 1)
	default:
		w.queue(packet, 0)
	}
	return len(packet), nil
}

func (w *wire) expect(count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.coming += count
}

func (w *wire) queue(packet []byte, expected int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(packet) > 0 {
		if len(w.out) == 0 || w.out[len(w.out)-1].size == len(chunk{}.bytes) {
			fresh, _ := chunks.Get().(*chunk)
			fresh.size, w.out = 0, append(w.out, fresh)
		}
		last := w.out[len(w.out)-1]
		n := copy(last.bytes[last.size:], packet)
		last.size, packet = last.size+n, packet[n:]
	}
	w.queued++
	if w.coming -= expected; w.coming == 0 || expected == 0 || len(w.out) > 1 {
		signal(w.wake)
	}
}

// flush waits until the packets written so far, and with all set also those
// expected, are with the system. It reports false if the link failed first.
func (w *wire) flush(all bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for all && w.coming > 0 && w.ctx.Err() == nil {
		w.flushed.Wait()
	}
	goal := w.queued
	for w.sent < goal && w.ctx.Err() == nil {
		signal(w.wake)
		w.flushed.Wait()
	}
	return w.sent >= goal
}

// send writes what is queued until the link fails.
func (w *wire) send() {
	var batch []*chunk
	for {
		select {
		case <-w.wake:
		case <-w.ctx.Done():
			return
		}
		w.mu.Lock()
		batch, w.out = w.out, batch[:0]
		goal := w.queued
		w.mu.Unlock()
		for i, c := range batch {
			if _, err := w.Conn.Write(c.bytes[:c.size]); err != nil {
				w.fail(err)
				return
			}
			w.wrote.Store(true)
			// A ping waits behind a long message, so its progress must count.
			if i < len(batch)-1 {
				w.alive.Store(true)
			}
			chunks.Put(c)
		}
		clear(batch)
		w.mu.Lock()
		w.sent = goal
		w.flushed.Broadcast()
		w.mu.Unlock()
	}
}

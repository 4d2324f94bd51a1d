package link

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

const (
	bufferSize = 32 << 10
	// kept is how much of an oversize payload reaches the handler.
	kept = 64 << 10
)

// wire is the network connection as paho sees it. It buffers both ways, which
// saves most of paho's system calls; it cuts oversize messages short, which
// paho would answer by hanging up on each redelivery; and it keeps the link
// alive while the handler blocks, which paho would take for a dead broker.
type wire struct {
	net.Conn
	ctx    context.Context
	cancel context.CancelCauseFunc

	// busy is held while anything is handed to paho. Paho must not learn of a
	// failure meanwhile, or the call would hang and its token never complete.
	busy sync.Mutex

	reader    *bufio.Reader
	maxSize   int
	left      int    // bytes of the current packet that are still in reader
	made      []byte // what is left of a packet that was cut short
	publishes uint64
	oversize  sync.Map // the ordinal of a PUBLISH that was cut short, to its payload's size

	alive, wrote, paused atomic.Bool

	wake    chan struct{}
	mu      sync.Mutex
	flushed sync.Cond
	out     []*chunk
	// coming counts the packets that paho has been promised to write. Waiting
	// for them makes one system call of a batch, without any timer.
	coming       int
	queued, sent uint64
}

func newWire(conn net.Conn, maxSize int) *wire {
	w := &wire{Conn: conn, maxSize: maxSize, wake: make(chan struct{}, 1)}
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	w.reader, w.flushed.L = bufio.NewReaderSize(listener{w}, bufferSize), &w.mu
	return w
}

// fail ends the link. The first cause is kept.
func (w *wire) fail(cause error) {
	w.cancel(cause)
	_ = w.SetDeadline(time.Now()) // or closing TLS waits to say goodbye
	_ = w.Conn.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushed.Broadcast()
}

// Close is paho's, after a refusal or a breach of the protocol.
func (w *wire) Close() error {
	w.fail(errors.New("the broker broke the MQTT protocol"))
	return nil
}

// listener notes every sign of life.
type listener struct{ w *wire }

func (l listener) Read(p []byte) (int, error) {
	n, err := l.w.Conn.Read(p)
	l.w.alive.Store(true)
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	return n, err
}

var errHungUp = errors.New("the broker closed the connection")

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.read(p)
	if err == nil {
		return n, nil
	}
	w.fail(err)
	w.busy.Lock()
	defer w.busy.Unlock()
	// Not wrapped: paho ignores net.ErrClosed and would never clean up.
	return 0, errors.New(context.Cause(w.ctx).Error())
}

func (w *wire) read(p []byte) (int, error) {
	if w.left == 0 && len(w.made) == 0 {
		if err := w.startPacket(); err != nil {
			return 0, err
		}
	}
	if len(w.made) > 0 {
		n := copy(p, w.made)
		w.made = w.made[n:]
		return n, nil
	}
	n, err := w.reader.Read(p[:min(len(p), w.left)])
	w.left -= n
	return n, err
}

// startPacket looks at the fixed header of the next packet.
func (w *wire) startPacket() error {
	for size := 2; size <= 5; size++ {
		header, err := w.reader.Peek(size)
		if err != nil {
			return err
		}
		length, n := binary.Uvarint(header[1:])
		if n == 0 {
			continue
		}
		w.left = size + int(length)
		if header[0]>>4 != packets.Publish {
			if length > bufferSize {
				break
			}
			return nil
		}
		if w.publishes++; int(length) <= w.maxSize {
			return nil
		}
		return w.cutShort(size)
	}
	return errors.New("the server does not speak MQTT")
}

// cutShort replaces the PUBLISH at hand by its start, if its payload is too large.
func (w *wire) cutShort(headerSize int) error {
	header, err := w.reader.Peek(headerSize + 2)
	if err != nil {
		return err
	}
	flags, variable := header[0], 2+int(binary.BigEndian.Uint16(header[headerSize:]))
	if flags&6 != 0 {
		variable += 2 // the packet id of QoS 1 and 2
	}
	payload := w.left - headerSize - variable
	if payload <= w.maxSize {
		return nil
	}
	start := make([]byte, headerSize+variable+min(kept, w.maxSize))
	if _, err := io.ReadFull(w.reader, start); err != nil {
		return err
	}
	if _, err := w.reader.Discard(w.left - len(start)); err != nil {
		return err
	}
	w.oversize.Store(w.publishes, payload)
	w.left, w.made = 0, append(binary.AppendUvarint([]byte{flags}, uint64(len(start)-headerSize)), start[headerSize:]...)
	return nil
}

// watch pings a quiet link, and fails one that stays silent for two periods.
// Silence while the handler blocks is our own doing, and does not count.
func (w *wire) watch(keepAlive time.Duration) {
	ticker := time.NewTicker(keepAlive / 2)
	defer ticker.Stop()
	for silent := 0; ; {
		select {
		case <-ticker.C:
		case <-w.ctx.Done():
			return
		}
		if silent++; w.alive.Swap(false) || w.paused.Load() {
			silent = 0
		}
		if silent == 4 {
			w.fail(fmt.Errorf("the broker has been silent for %s", 2*keepAlive))
		} else if !w.wrote.Swap(false) || silent == 2 {
			w.queue([]byte{packets.Pingreq << 4, 0}, 0)
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

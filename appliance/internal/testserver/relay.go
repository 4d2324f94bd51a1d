package testserver

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay is a TCP link to a server that a test can break.
type Relay struct {
	// Addr is what clients connect to in place of the server.
	Addr string

	target    string
	silent    atomic.Bool
	swallowed atomic.Int64
	workers   sync.WaitGroup

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

// StartRelay starts a relay to the server at a host and port.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &Relay{Addr: listener.Addr().String(), target: target}
	r.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.join(client)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		r.Cut()
		r.workers.Wait()
	})
	return r
}

// Cut closes every connection, and each new one at once, until Mend.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = true
	for _, c := range r.conns {
		_ = c.Close()
	}
	r.conns = nil
}

// Silence keeps the connections open and loses whatever is sent, as a dead
// radio link does. What is lost stays lost, so Cut before Mend.
func (r *Relay) Silence() { r.silent.Store(true) }

// Swallowed counts the bytes that Silence has lost.
func (r *Relay) Swallowed() int64 { return r.swallowed.Load() }

// Mend lets traffic through again.
func (r *Relay) Mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = false
	r.silent.Store(false)
}

func (r *Relay) join(client net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.cut {
		if server, err := net.Dial("tcp", r.target); err == nil {
			r.conns = append(r.conns, client, server)
			r.workers.Go(func() { r.pipe(server, client) })
			r.workers.Go(func() { r.pipe(client, server) })
			return
		}
	}
	_ = client.Close()
}

func (r *Relay) pipe(to, from net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if r.silent.Load() {
			r.swallowed.Add(int64(n))
		} else if _, failed := to.Write(buf[:n]); failed != nil || err != nil {
			_ = to.Close()
			return
		}
		if err != nil {
			return
		}
	}
}

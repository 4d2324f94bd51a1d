package http

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/site"
)

// ListenConfig is the keys of a listener.
type ListenConfig struct {
	Credentials
	Public  bool
	MaxSize int64
	TLS     adapter.TLS
}

// Receive is the keys of a receive entry.
type Receive struct {
	Path    []string // its segments
	Methods []string
	Timeout time.Duration
}

// ListenKind declares the adapter that takes requests.
func ListenKind() adapter.Kind {
	own := []site.Field[ListenConfig]{
		site.Key("ca", adapter.PEMFile(), func(c *ListenConfig) *string { return &c.TLS.CA },
			"Admit only clients with a certificate from these authorities."),
		site.Key("public", site.Bool(), func(c *ListenConfig) *bool { return &c.Public },
			"Admit anyone who can reach the port, even off loopback."),
		site.Key("max_size", site.Size(), func(c *ListenConfig) *int64 { return &c.MaxSize },
			"The largest request. The default is `limits.size`."),
	}
	connection := site.Object(
		"listen connection",
		"An HTTP server in the appliance, at `listen://host:port`. With a `cert` it speaks HTTPS. "+
			"Off loopback it needs a `token`, a `password` or a `ca`.",
		slices.Concat(
			site.Inline(func(c *ListenConfig) *Credentials { return &c.Credentials }, credentialFields()...),
			site.Inline(func(c *ListenConfig) *adapter.TLS { return &c.TLS }, adapter.CertificateFields()...),
			own,
		)...)
	receive := site.Object(
		"listen receive",
		"The requests for a path. A process with a `reply` step answers them; for any other the answer is 202 once the message is stored.",
		site.Key("path", site.Parsed("a path", parsePattern), func(r *Receive) *[]string { return &r.Path },
			"The path. `*` stands for one segment, and a last `**` for any number.").Default("/"),
		site.Key("method", site.OneOrList(methodType()), func(r *Receive) *[]string { return &r.Methods },
			"The method, or a list of them.").Default("POST"),
		site.Key("timeout", adapter.Period(), func(r *Receive) *time.Duration { return &r.Timeout },
			"How long a caller is kept waiting for the reply, or for room in the store.").Default("30s"),
	)
	return adapter.Kind{Open: openListener, Kind: &site.Kind{
		Name: "listen", Schemes: []string{"listen"}, Connection: connection, Receive: receive, Check: checkListener,
		Capabilities: site.Capabilities{Local: true, Listens: true},
	}}
}

func segments(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func parsePattern(path string) ([]string, error) {
	pattern := segments(path)
	for i, s := range pattern {
		if strings.ContainsAny(s, "*?#{") && s != "*" && (s != "**" || i < len(pattern)-1) {
			return nil, errors.New("* stands for one whole segment, and ** for all the last ones")
		}
	}
	return pattern, nil
}

func checkListener(d *site.Decoder, c *site.Connection) {
	config, _ := c.Options.(ListenConfig)
	switch at := c.Node.PosOf("url"); {
	case c.URL.Port() == "" || strings.Trim(c.URL.Path, "/") != "" || c.URL.User != nil:
		d.Errorf(at, "write a listener's URL as listen://127.0.0.1:8080; the path belongs to receive")
	case (config.Username == "") != (config.Password == ""):
		d.Errorf(at, "a listener needs both a username and a password, or neither")
	case config.TLS.CA != "" && config.TLS.Cert == "":
		d.Errorf(c.Node.PosOf("ca"), "to ask for clients' certificates, the listener needs a cert of its own")
	case config.Credentials == Credentials{} && config.TLS.CA == "" && !config.Public && !adapter.Loopback(c.URL.Hostname()):
		d.Errorf(at, "other machines can reach %s, so %q needs a token, a password or a ca; or say public: true", c.URL.Host, c.Name)
	}
	config.TLS.Check(d, c, true)
}

// listener is one port, shared by the processes that receive from it.
type listener struct {
	adapter.Unsupported
	ListenConfig
	health  *adapter.Health
	server  *http.Server
	serving sync.WaitGroup
	start   func() error
	// held counts the bytes of the requests that are being read or waited on.
	held atomic.Int64

	mu     sync.RWMutex
	routes []*route
}

// route is one receive entry, and the Source that stands for it.
type route struct {
	Receive
	who      adapter.Subscriber
	listener *listener
	requests sync.WaitGroup

	// These belong to the listener's lock. Only a route that runs has an inbox.
	inbox     adapter.Inbox
	ctx, late context.Context
}

func openListener(env adapter.Env, c *site.Connection) (adapter.Connection, error) {
	l := &listener{health: env.Health}
	l.ListenConfig, _ = c.Options.(ListenConfig)
	l.MaxSize = min(cmp.Or(l.MaxSize, env.MaxSize()), env.MaxSize())
	secure, err := l.TLS.Config(env.Site, c)
	if err != nil {
		return nil, err
	}
	secure.ClientCAs = secure.RootCAs
	if secure.ClientCAs != nil {
		secure.ClientAuth = tls.RequireAndVerifyClientCert
	}
	l.server = &http.Server{
		// Without this, any page in a browser on this machine could post to loopback.
		Handler:           http.NewCrossOriginProtection().Handler(l),
		ReadHeaderTimeout: stallLimit,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(debugLog{env.Log}, "", 0),
	}
	l.start = sync.OnceValue(func() error {
		port, err := net.Listen("tcp", c.URL.Host)
		env.Health.Report(portUser, err)
		if err != nil {
			return diag.Errorf(c.Node.PosOf("url"), "%q cannot listen: %w", c.Name, err)
		}
		if l.TLS.Cert != "" {
			port = tls.NewListener(port, secure)
		}
		l.serving.Go(func() {
			if err := l.server.Serve(port); !errors.Is(err, http.ErrServerClosed) {
				env.Health.Report(portUser, fmt.Errorf("the listener has stopped: %w", err))
			}
		})
		return nil
	})
	return l, nil
}

// portUser reports to the connection's health for all routes, since they share the port.
const portUser = "port"

// debugLog takes the server's complaints about clients, which anyone can cause.
type debugLog struct{ log zerolog.Logger }

func (d debugLog) Write(line []byte) (int, error) {
	d.log.Debug().Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (l *listener) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	defer l.health.Forget(portUser)
	defer l.serving.Wait()
	if l.server.Shutdown(ctx) != nil {
		return l.server.Close()
	}
	return nil
}

func (l *listener) Source(who adapter.Subscriber, receive any) (adapter.Source, error) {
	options, ok := receive.(Receive)
	if !ok {
		return nil, adapter.ErrNoSource
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A route that has stopped stays until now, so that its callers hear "later".
	l.routes = slices.DeleteFunc(l.routes, func(old *route) bool {
		return old.ctx != nil && old.ctx.Err() != nil && (old.who.Process == who.Process || old.overlaps(options))
	})
	for _, other := range l.routes {
		if other.overlaps(options) {
			return nil, fmt.Errorf("the process %q already receives /%s", other.who.Process, strings.Join(options.Path, "/"))
		}
	}
	r := &route{Receive: options, who: who, listener: l}
	l.routes = append(l.routes, r)
	slices.SortStableFunc(l.routes, func(a, b *route) int {
		return slices.CompareFunc(a.Path, b.Path, func(a, b string) int { return strings.Count(a, "*") - strings.Count(b, "*") })
	})
	return r, nil
}

func (r Receive) overlaps(other Receive) bool {
	return slices.Equal(r.Path, other.Path) &&
		slices.ContainsFunc(r.Methods, func(m string) bool { return slices.Contains(other.Methods, m) })
}

func (r Receive) matches(path []string) bool {
	for i, want := range r.Path {
		if want == "**" {
			return true
		} else if i == len(path) || want != "*" && want != path[i] {
			return false
		}
	}
	return len(path) == len(r.Path)
}

func (r *route) Run(ctx context.Context, in adapter.Inbox) error {
	l := r.listener
	late, cancel := adapter.Linger(ctx)
	defer cancel()
	l.mu.Lock()
	r.inbox = in
	r.ctx = ctx
	r.late = late
	l.mu.Unlock()
	err := l.start()
	if err == nil {
		in.Ready()
		<-ctx.Done()
	}
	l.mu.Lock()
	r.inbox = nil
	l.mu.Unlock()
	r.requests.Wait()
	return err
}

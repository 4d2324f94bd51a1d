// Package mqtt owns the MQTT adapter. A message is acknowledged only once it is
// stored, and in the order of arrival; a send is confirmed only by the broker.
// A paused source never holds up the sends that would make room for it: either
// they have links of their own, or the single link goes on reading.
package mqtt

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/adapter/mqtt/link"
	"github.com/sluice/sluice/appliance/internal/memory"
	"github.com/sluice/sluice/appliance/internal/site"
)

// Connection is an open MQTT connection.
type Connection struct {
	env     adapter.Env
	config  Config
	options link.Options
	health  *adapter.Health
	pool    *memory.Pool
	// notices is a log for what may recur, such as a lost session. It takes a few lines in
	// an hour, and its warnings are also among the appliance's events.
	notices zerolog.Logger
	// interruptions is what Interruptions returns.
	interruptions atomic.Int32
	// links counts the links that are kept up, each of which reports to health.
	links atomic.Int32
	// single is nil unless the connection has just one link.
	single *single

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	closing sync.Mutex // keeps spawn and Close apart
	sender  func() *sender
	invoker func() *invoker

	mu       sync.Mutex
	sessions map[string]*session // the newest for each client id
	// receivers are the processes that have had a source and are not forgotten.
	receivers map[string]bool
}

func open(env adapter.Env, c *site.Connection) (adapter.Connection, error) {
	options, err := LinkOptions(env.Site, c)
	if err != nil {
		return nil, err
	}
	config := configOf(c)
	if env.Node != "" && config.ClientID != "" {
		options.ClientID += ":" + idPart(env.Node)
	}
	conn := New(env, config, options)
	if config.single() {
		conn.single, err = newSingle(conn)
	}
	return conn, err
}

// New opens a connection to the broker that the options lead to.
func New(env adapter.Env, config Config, options link.Options) *Connection {
	c := &Connection{
		env: env, config: config, options: options, health: env.Health, pool: memory.Shared(),
		sessions: map[string]*session{}, receivers: map[string]bool{},
	}
	log := env.Log.With().Str("broker", options.URL.Host).Logger()
	if c.health == nil {
		c.health = adapter.NewHealth(log)
	}
	notice := zerolog.HookFunc(func(_ *zerolog.Event, level zerolog.Level, text string) {
		if level >= zerolog.WarnLevel {
			c.health.Notice(text)
		}
	})
	c.notices = log.Sample(&zerolog.BurstSampler{Burst: 30, Period: time.Hour}).Hook(notice)
	slowed := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Minute}).Hook(notice)
	c.options.Broker = &link.Broker{Slowed: func(rate float64) {
		slowed.Warn().Float64("rate", math.Round(rate)).
			Msg("the broker does not take all that it is sent; sending again, and more slowly (the key rate avoids this)")
	}}
	if profiles[config.Profile].discards {
		c.options.Broker.Discards()
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.sender = sync.OnceValue(c.newSender)
	c.invoker = sync.OnceValue(c.newInvoker)
	return c
}

// DownFor returns for how long the broker has been out of reach, or 0.
func (c *Connection) DownFor() time.Duration { return c.health.DownFor() }

// Probe implements adapter.Prober. It connects only while the connection has no
// link, since a link reports for itself. A single link is started for good.
func (c *Connection) Probe(ctx context.Context) error {
	if c.single != nil {
		c.single.start()
	}
	if c.links.Load() > 0 {
		return nil
	}
	options := c.options
	options.ClientID += ":probe"
	l, err := link.Dial(ctx, options)
	if err != nil {
		return adapter.Down(adapter.Explain(err))
	}
	l.Close()
	c.health.Answered()
	return nil
}

// Sender implements adapter.Connection.
func (c *Connection) Sender() adapter.Sender { return c.sender() }

// Invoker implements adapter.Connection.
func (c *Connection) Invoker() adapter.Invoker { return c.invoker() }

// Close implements adapter.Connection.
func (c *Connection) Close() error {
	c.closing.Lock()
	c.cancel()
	c.closing.Unlock()
	c.workers.Wait()
	return nil
}

// spawn runs work that ends with the connection, and that Close waits for. After Close it ends at once.
func (c *Connection) spawn(work func()) {
	c.closing.Lock()
	defer c.closing.Unlock()
	if c.ctx.Err() == nil {
		c.workers.Go(work)
	} else {
		go work()
	}
}

// Interruptions counts how often a link has ended that a process had to itself for its subscriptions.
func (c *Connection) Interruptions() int32 { return c.interruptions.Load() }

// keep is link.Keep that reports to the connection's health. down may be nil.
func (c *Connection) keep(ctx context.Context, o link.Options, use func(*link.Link) error, down func(error)) {
	defer c.health.Forget(o.ClientID)
	var told time.Time
	link.Keep(ctx, o, func(l *link.Link) error {
		l.WhenSteady(func() {
			c.health.Report(o.ClientID, nil)
			c.health.Answered()
		})
		return use(l)
	}, func(err error) {
		if errors.Is(err, errNotStored) {
			return
		}
		if _, evicted := errors.AsType[*link.EvictedError](err); evicted && time.Since(told) > 10*time.Minute {
			told = time.Now()
			c.env.Log.Error().Str("broker", o.URL.Host).Msg(err.Error())
		}
		err = adapter.Down(adapter.Explain(err))
		c.health.Report(o.ClientID, err)
		if down != nil {
			down(err)
		}
	})
}

// countLink counts a link that is kept up, until the result is called.
func (c *Connection) countLink() (done func()) {
	c.links.Add(1)
	return func() { c.links.Add(-1) }
}

// signal leaves a token in a channel with room for one, unless one is there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Package opcua owns the OPC UA client: its session, whom it trusts, and values as
// JSON. gopcua supplies the secure channel and the binary codec. Its invariants:
// nothing but a request for endpoints goes to a server that is not trusted, and a
// notification is acknowledged only once it is stored.
package opcua

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/adapter/plc"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/site"
)

const defaultPort = "4840"

// Config is the keys of a connection.
type Config struct {
	Security           security
	Policy             string
	ServerCert         []string
	CA                 string
	Cert, Key          string
	Username, Password string
	Timeout, Expiry    time.Duration
}

// Receive is the keys of a receive entry.
type Receive struct {
	Tags      []Tag
	Every     time.Duration
	Sample    time.Duration
	Queue     int
	Reporting plc.Reporting
}

// Tag is a variable of a server.
type Tag struct {
	plc.Tag
	node nodeName
}

func commonTag(t *Tag) *plc.Tag { return &t.Tag }

func commonTags(tags []Tag) []plc.Tag {
	common := make([]plc.Tag, len(tags))
	for i := range tags {
		common[i] = tags[i].Tag
	}
	return common
}

// request is the keys of a send or an invoke: a node to write, a method to call, or tags to read.
type request struct {
	node, method, object nodeName
	as                   string
	read                 []Tag
}

// Kind declares the adapter.
func Kind() adapter.Kind {
	reads := func(fields message.Fields) bool { return fields.Get("tags") != "" }
	return adapter.Kind{Open: open, Kind: &site.Kind{
		Name:       "opcua",
		Schemes:    []string{"opc.tcp"},
		Connection: connectionType(),
		Check:      check,
		Receive:    receiveType(),
		Send:       requestType("opcua send", "A write of a variable, or a call of a method."),
		Invoke:     invokeType(),
		Capabilities: site.Capabilities{
			Actuates:    true,
			Supersedes:  true,
			Browsable:   true,
			Expressions: []string{plc.ValueKey, "args"},
			NoBody: func(_ site.Role, fields message.Fields) bool {
				return fields.Get("node") == "" || fields.Get(plc.ValueKey) != ""
			},
			Safe: reads,
			Filter: func(receive any) site.Filter {
				r, _ := receive.(Receive)
				return plc.NewFilter(commonTags(r.Tags), r.Reporting)
			},
		},
	}}
}

func connectionType() site.Type[Config] {
	file := site.DeviceFile("a PEM or DER file", nil)
	pin := site.String().Called("a fingerprint or a file").Check(func(d *site.Decoder, n *site.Node, written *string) {
		if !strings.HasPrefix(strings.ToLower(*written), fingerprintPrefix) {
			d.NoteDeviceFile(n, *written, nil)
		}
	})
	return site.Object(
		"opcua connection",
		"An OPC UA server: `opc.tcp://host:4840`. Unless `security` is `none`, it is refused until `server_cert` or `ca` vouches for it.",
		site.Key("security", site.Choice(encrypted, signed, unsecured), func(c *Config) *security { return &c.Security },
			"Whether messages are signed and encrypted, only signed, or neither.").Default(string(encrypted)),
		site.Key("policy", site.Choice(slices.Concat(goodPolicies, oldPolicies)...), func(c *Config) *string { return &c.Policy },
			"The algorithms. The default is the first of the first three that the server has; the last two are broken."),
		site.Key("server_cert", site.OneOrList(pin),
			func(c *Config) *[]string { return &c.ServerCert },
			"The server's certificate, as `sha256:…` or as a PEM or DER file. A list lets it be replaced without an outage."),
		site.Key("ca", file, func(c *Config) *string { return &c.CA },
			"The authorities that may sign the server's certificate, which must then name the URL's host."),
		site.Key("cert", file, func(c *Config) *string { return &c.Cert },
			"This device's certificate, with an RSA key and a URI. "+
				"By default the device makes one, as `opcua/client.der` in its data folder."),
		site.Key("key", file, func(c *Config) *string { return &c.Key }, "Its private key, unless it is in the same file."),
		site.Key("username", site.String(), func(c *Config) *string { return &c.Username }, "The user. Without one it is anonymous."),
		site.Key("password", site.String(), func(c *Config) *string { return &c.Password }, "The user's password.").Secret(),
		site.Key("timeout", adapter.Period(), func(c *Config) *time.Duration { return &c.Timeout },
			"How long the server may take to answer.").Default("10s"),
		plc.ExpiryField(func(c *Config) *time.Duration { return &c.Expiry }),
	)
}

func check(d *site.Decoder, c *site.Connection) {
	config, _ := c.Options.(Config)
	switch {
	case c.URL.Hostname() == "":
		d.Errorf(c.Node.PosOf("url"), "write the URL of %q as opc.tcp://HOST:4840", c.Name)
	case config.Key != "" && config.Cert == "":
		d.Errorf(c.Node.PosOf("key"), "a key needs its cert")
	case config.Password != "" && config.Username == "" && c.URL.User == nil:
		d.Errorf(c.Node.PosOf("password"), "a password needs its username")
	}
	for _, key := range []string{"policy", "server_cert", "ca", "cert"} {
		if config.Security == unsecured && c.Node.Get(key) != nil {
			d.Errorf(c.Node.PosOf(key), "%q does nothing with security: none", key)
		}
	}
}

func tagType() site.Type[Tag] {
	node := site.Key("node", nodeNameType(), func(t *Tag) *nodeName { return &t.node },
		"Its node, such as `nsu=urn:press;s=Force`. The number in `ns=2;i=7` may change when the server does.").Required()
	fields := append([]site.Field[Tag]{node}, site.Inline(commonTag, plc.TagFields()...)...)
	return site.Object("opcua tag", "A variable of a server.", fields...)
}

func receiveType() site.Type[Receive] {
	fields := []site.Field[Receive]{
		site.Key("tags", plc.Named(site.Table(tagType()), commonTag), func(r *Receive) *[]Tag { return &r.Tags },
			"What to read, by name; or a CSV file with the columns `name` and `node`.").Required(),
		site.Key("every", adapter.Period(), func(r *Receive) *time.Duration { return &r.Every },
			"Poll all tags at this period. Without it they are subscribed to, and a message has those that have changed."),
		site.Key("sample", adapter.Between(time.Millisecond, time.Hour), func(r *Receive) *time.Duration { return &r.Sample },
			"How often the server looks for changes, and sends them.").Default("100ms"),
		site.Key("queue", site.Int(2, 100_000), func(r *Receive) *int { return &r.Queue },
			"How many changes of each tag the server is asked to keep while it cannot send them.").Default("100"),
	}
	reporting := site.Inline(func(r *Receive) *plc.Reporting { return &r.Reporting }, plc.ReportingFields()...)
	object := site.Object("opcua receive", "Tags that are subscribed to or polled. Each message is `{\"time\": …, \"values\": {…}}`.",
		slices.Concat(fields, reporting)...)
	return object.Check(func(d *site.Decoder, n *site.Node, r *Receive) {
		for _, key := range []string{"sample", "queue"} {
			if r.Every != 0 && n.Get(key) != nil {
				d.Errorf(n.PosOf(key), "%q is for a subscription, and every makes this a poll", key)
			}
		}
	})
}

func invokeType() site.Type[request] {
	return requestType(
		"opcua invoke",
		"A read of `tags`, a call or a write. The result of a read has the tags in `values`, and that of a call its outputs.",
		site.Key("tags", plc.Named(site.Map(tagType()), commonTag), func(r *request) *[]Tag { return &r.read },
			"What to read, by name.").OneOf("service"),
	)
}

func requestType(name, doc string, more ...site.Field[request]) site.Type[request] {
	fields := []site.Field[request]{
		site.Key("node", nodeNameType(), func(r *request) *nodeName { return &r.node }, "The variable to write.").OneOf("service"),
		site.Set(plc.ValueKey, site.Text().Called("an XPath expression"), func(*request, *site.Node) {},
			"What to write. Without it the message is the value, which may be a JSON array or object."),
		site.Key("type", site.Choice(writableTypes()...), func(r *request) *string { return &r.as },
			"The value's type, for a variable that takes several."),
		site.Key("call", nodeNameType(), func(r *request) *nodeName { return &r.method }, "The method to call.").OneOf("service"),
		site.Key("object", nodeNameType(), func(r *request) *nodeName { return &r.object },
			"The object to call it on. The default is the one that has the method."),
		site.Set("args", adapter.ParamsType(), func(*request, []site.Entry[*site.Node]) {},
			"The method's arguments, as XPath: a list, or by name. An array or a structure is JSON text."),
	}
	return site.Object(name, doc, append(fields, more...)...).Check(func(d *site.Decoder, n *site.Node, _ *request) {
		for key, needs := range map[string]string{plc.ValueKey: "node", "type": "node", "object": "call", "args": "call"} {
			if n.Get(key) != nil && n.Get(needs) == nil {
				d.Errorf(n.PosOf(key), "%q goes with %q", key, needs)
			}
		}
	})
}

type connection struct {
	Config
	env      adapter.Env
	name     string
	url      string
	trust    trust
	identity func() (*identity, error)
	writer   *plc.Writer
	requests site.Type[request]

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	// Holding turn gives the fields below, and the right to connect.
	turn chan struct{}
	link *link // the last one, which may have ended
	// failure is why the last attempt to connect failed, and stands for the next until retry.
	failure error
	retry   time.Time
	pause   time.Duration
}

func open(env adapter.Env, c *site.Connection) (adapter.Connection, error) {
	o := &connection{env: env, name: c.Name, requests: invokeType(), turn: make(chan struct{}, 1)}
	o.Config, _ = c.Options.(Config)
	o.url = fmt.Sprintf("opc.tcp://%s%s", net.JoinHostPort(c.URL.Hostname(), cmp.Or(c.URL.Port(), defaultPort)), c.URL.EscapedPath())
	inURL, _ := c.URL.User.Password()
	o.Username = cmp.Or(o.Username, c.URL.User.Username())
	o.Password = cmp.Or(o.Password, inURL)
	var err error
	o.trust, err = readTrust(env.Site, c, &o.Config)
	if err != nil {
		return nil, err
	}
	o.identity, err = identitySource(env.Site, c, &o.Config)
	if err != nil {
		return nil, err
	}
	o.ctx, o.cancel = context.WithCancel(context.Background())
	o.writer = plc.NewWriter(o.Expiry, func(ctx context.Context, s *message.Send) error {
		r, err := adapter.ReadFields(o.requests, s.Fields)
		if err == nil {
			_, err = o.perform(ctx, r, s)
		}
		return err
	})
	return o, nil
}

func (c *connection) Sender() adapter.Sender   { return c.writer }
func (c *connection) Invoker() adapter.Invoker { return c }

func (c *connection) Close() error {
	c.writer.Stop()
	c.cancel()
	c.turn <- struct{}{}
	if c.link != nil {
		c.link.logOut()
	}
	<-c.turn
	c.running.Wait()
	return nil
}

func (c *connection) Invoke(ctx context.Context, s *message.Send) (message.Response, error) {
	response := message.Response{ContentType: plc.ContentType}
	r, err := adapter.ReadFields(c.requests, s.Fields, "tags")
	if err != nil {
		return response, err
	}
	if r.read == nil {
		err := c.writer.Invoke(ctx, s, func(ctx context.Context) (err error) {
			response.Body, err = c.perform(ctx, r, s)
			return err
		})
		return response, err
	}
	at := plc.Now()
	readings, err := c.read(ctx, &tagReader{tags: r.read})
	if err == nil {
		response.Body = plc.Message(at, commonTags(r.read), readings)
	}
	return response, err
}

// read reads tags once. Its error means that the server did not answer.
func (c *connection) read(ctx context.Context, reader *tagReader) ([]plc.Reading, error) {
	l, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	readings, err := reader.read(ctx, l)
	return readings, blame(err)
}

type source struct {
	Receive
	conn    *connection
	process string
}

func (c *connection) Source(who adapter.Subscriber, receive any) (adapter.Source, error) {
	r, ok := receive.(Receive)
	if !ok {
		return nil, adapter.ErrNoSource
	}
	return &source{Receive: r, conn: c, process: who.Process}, nil
}

func (s *source) Run(ctx context.Context, in adapter.Inbox) error {
	described := plc.Source{
		Process:   s.process,
		Identity:  fmt.Sprint(s.conn.name, " ", s.Every, " ", s.Tags[0].Name, " ", s.Tags[0].node),
		Tags:      commonTags(s.Tags),
		Reporting: s.Reporting,
	}
	return described.Run(ctx, s.conn.env, in, func(feed *plc.Feed) {
		if s.Every == 0 {
			subscriber := subscriber{source: s, feed: feed, ready: sync.OnceFunc(in.Ready)}
			subscriber.run(ctx)
			return
		}
		in.Ready()
		reader := &tagReader{tags: s.Tags}
		feed.Poll(ctx, s.Every, func(ctx context.Context) ([]plc.Reading, error) { return s.conn.read(ctx, reader) })
	})
}

// Package broker owns the keys of the embedded MQTT broker. The broker itself
// rests on the store, so it is in delivery/broker. Anywhere but on loopback, a
// site that passes the check lets in only clients with a password.
package broker

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/adapter/mqtt"
	"github.com/sluice/sluice/appliance/internal/adapter/mqtt/link"
	"github.com/sluice/sluice/appliance/internal/site"
)

// Config is the keys of an embedded connection.
type Config struct {
	// Config has the user who may use every topic, and the certificate.
	mqtt.Config
	Users         []site.Entry[User]
	SessionExpiry time.Duration
	// MaxQueued is the bytes that one session may queue, or 0 for its share of the quota.
	MaxQueued int64
}

// User is a user's password and topic filters.
type User struct {
	Password                   string
	Topics, Publish, Subscribe []string
}

// Kind declares the adapter. Processes use it as they use any other broker.
func Kind() adapter.Kind {
	declared := *mqtt.Kind().Kind
	declared.Name = "embedded"
	declared.Schemes = []string{"embedded"}
	declared.Check = check
	declared.Capabilities = site.Capabilities{Local: true, Serves: true}
	declared.Connection = connectionType()
	open := func(env adapter.Env, c *site.Connection) (adapter.Connection, error) { return env.OpenOnStore(env, c) }
	return adapter.Kind{Kind: &declared, Open: open}
}

func connectionType() site.Type[Config] {
	expiry := adapter.Between(time.Second, 10*365*24*time.Hour)
	fields := []site.Field[Config]{
		site.Key("username", site.String(), func(c *Config) *string { return &c.Username }, "The name of a user who may use every topic."),
		site.Key("password", site.String(), func(c *Config) *string { return &c.Password }, "That user's password.").Secret(),
		site.Key("users", site.Map(userType()), func(c *Config) *[]site.Entry[User] { return &c.Users },
			"Further users by name, each with a password and its topics."),
		site.Key("session_expiry", expiry, func(c *Config) *time.Duration { return &c.SessionExpiry },
			"The longest time for which a session and its messages are kept while its client is away.").Default("30d"),
		site.Key("max_queued", site.Positive(site.Parsed("a size", parseQueueSize)), func(c *Config) *int64 { return &c.MaxQueued },
			"The most bytes to queue for one client. What comes beyond that is dropped for this client, and counted. "+
				"The default is a quarter of the store's quota."),
	}
	certificate := site.Inline(func(c *Config) *adapter.TLS { return &c.TLS }, adapter.CertificateFields()...)
	authorities := site.Key("ca", adapter.PEMFile(), func(c *Config) *string { return &c.TLS.CA },
		"With this, a client must also show a certificate that one of these authorities has signed.")
	return site.Object("embedded connection",
		"An MQTT broker inside the appliance, listening at `embedded://host:port` for plain clients and websockets. "+
			"Off loopback it needs a user with a password, and with a `cert` it speaks only TLS.",
		append(slices.Concat(fields, certificate), authorities)...)
}

// parseQueueSize insists on a unit, since other brokers count messages under a key of this name.
func parseQueueSize(text string) (int64, error) {
	if _, err := strconv.Atoi(text); err == nil {
		return 0, errors.New("it counts bytes and not messages, so write a unit, as in 64MiB")
	}
	return site.ParseSize(text)
}

func userType() site.Type[User] {
	filters := site.OneOrList(site.Parsed("a topic filter", func(text string) (string, error) { return text, link.CheckFilter(text) }))
	return site.Object("embedded user", "A user of the embedded broker. It may use only the topics that are named here.",
		site.Key("password", site.String(), func(u *User) *string { return &u.Password }, "The user's password.").Required().Secret(),
		site.Key("topics", filters, func(u *User) *[]string { return &u.Topics }, "The topics that it may publish to and subscribe to."),
		site.Key("publish", filters, func(u *User) *[]string { return &u.Publish }, "The topics that it may only publish to."),
		site.Key("subscribe", filters, func(u *User) *[]string { return &u.Subscribe }, "The topics that it may only subscribe to."),
	)
}

// ConfigOf returns the keys of an embedded connection.
func ConfigOf(c *site.Connection) Config {
	config, _ := c.Options.(Config)
	return config
}

func check(d *site.Decoder, c *site.Connection) {
	config := ConfigOf(c)
	at := c.Node.PosOf("url")
	number, err := strconv.Atoi(port(c.URL))
	switch {
	case err != nil || number < 1 || number > 65535 || c.URL.Host == "" || c.URL.User != nil:
		d.Errorf(at, "write the embedded broker's URL as embedded://127.0.0.1:1883")
	case (config.Username == "") != (config.Password == ""):
		d.Errorf(at, "the embedded broker needs both a username and a password, or neither")
	case config.Password == "" && len(config.Users) == 0 && !adapter.Loopback(c.URL.Hostname()):
		d.Errorf(at, "other machines can reach %s, so %q needs a username and a password, or users", c.URL.Host, c.Name)
	case config.TLS.CA != "" && config.TLS.Cert == "":
		d.Errorf(c.Node.PosOf("ca"), "a client can show a certificate only over TLS, so ca needs a cert")
	}
	for _, entry := range config.Users {
		checkUser(d, entry, config.Username)
	}
	config.TLS.Check(d, c, true)
}

func checkUser(d *site.Decoder, entry site.Entry[User], taken string) {
	u := entry.Value
	filters := slices.Concat(u.Topics, u.Publish, u.Subscribe)
	switch {
	case entry.Key == "":
		d.Errorf(entry.Pos, "a user needs a name")
	case entry.Key == taken:
		d.Errorf(entry.Pos, "%q is already the username", entry.Key)
	case u.Password == "":
		d.Errorf(entry.Pos, "the password of %q is empty", entry.Key)
	case len(filters) == 0:
		d.Errorf(entry.Pos, `%q may use no topic; give it topics, publish or subscribe, as in topics: "#"`, entry.Key)
	case slices.ContainsFunc(filters, func(filter string) bool { return strings.HasPrefix(filter, "$share/") }):
		d.Errorf(entry.Pos, "write the topics of %q without $share/GROUP; they hold for shared subscriptions too", entry.Key)
	}
}

func port(u *url.URL) string { return cmp.Or(u.Port(), "1883") }

// Address is where a connection's broker listens.
func Address(c *site.Connection) string { return net.JoinHostPort(c.URL.Hostname(), port(c.URL)) }

// ClientURL leads to a connection's broker, from the machine that it runs on.
func ClientURL(c *site.Connection) *url.URL {
	host := c.URL.Hostname()
	if adapter.Everywhere(host) {
		host = "127.0.0.1"
	}
	u := &url.URL{Scheme: "mqtt", Host: net.JoinHostPort(host, port(c.URL))}
	if ConfigOf(c).TLS.Cert != "" {
		u.Scheme = "mqtts"
	}
	return u
}

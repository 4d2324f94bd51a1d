// Package sftp owns folders on an SFTP server. It is a volume for package file, and so
// keeps that adapter's promises. It says nothing to a server whose key it was not given.
package sftp

import (
	"cmp"
	"net"
	"path"
	"strings"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/adapter/file"
	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/site"
)

// Config is the keys of an SFTP connection.
type Config struct {
	file.Config
	Username, Password string
	Key, Passphrase    string
	HostKeys           []fingerprint
	Timeout            time.Duration
}

// Kind declares the adapter.
func Kind() adapter.Kind {
	hostKey := site.Parsed("a host key", parseHostKey)
	keys := []site.Field[Config]{
		site.Key("host_key", site.OneOrList(hostKey), func(c *Config) *[]fingerprint { return &c.HostKeys },
			"The server's public key, or its fingerprint as `SHA256:…`. "+
				"Without it the connection stays down, and says which key it was shown."),
		site.Key("username", site.String(), func(c *Config) *string { return &c.Username }, "The user, if the URL names none."),
		site.Key("password", site.String(), func(c *Config) *string { return &c.Password }, "The user's password.").Secret(),
		site.Key("key", site.DeviceFile("a file", nil), func(c *Config) *string { return &c.Key },
			"The user's private key, in OpenSSH's or PEM format."),
		site.Key("passphrase", site.String(), func(c *Config) *string { return &c.Passphrase }, "What unlocks that key.").Secret(),
		site.Key("timeout", adapter.Period(), func(c *Config) *time.Duration { return &c.Timeout },
			"How long the server may take over one request, such as for 32 KiB of a file.").Default("1m"),
	}
	kind := file.Declare("sftp")
	kind.Check = check
	kind.Connection = site.Object("sftp connection",
		"A folder on a server: `sftp://user@host/in`, or `sftp://user@host/~/in` below the user's home. "+
			"`archive` and `errors` are on the server too, and start at that folder unless they begin with `/`.",
		append(keys, site.Inline(func(c *Config) *file.Config { return &c.Config }, file.Keys("10s")...)...)...)
	return adapter.Kind{Open: open, Kind: kind}
}

// configOf returns a connection's keys, with the login that its URL may hold.
func configOf(c *site.Connection) Config {
	config, _ := c.Options.(Config)
	password, _ := c.URL.User.Password()
	config.Username = cmp.Or(config.Username, c.URL.User.Username())
	config.Password = cmp.Or(config.Password, password)
	return config
}

// locate returns a folder's path on the server, where a relative one starts at the user's home.
func locate(c *site.Connection, folder string) string {
	if !path.IsAbs(folder) && !strings.HasPrefix(folder+"/", "~/") {
		folder = cmp.Or(c.URL.Path, "~") + "/" + folder
	}
	if below, atHome := strings.CutPrefix(strings.TrimPrefix(folder, "/")+"/", "~/"); atHome {
		return path.Clean("./" + below)
	}
	return path.Clean(folder)
}

func check(d *site.Decoder, c *site.Connection) {
	config := configOf(c)
	at := c.Node.PosOf("url")
	switch {
	case c.URL.Hostname() == "" || config.Username == "":
		d.Errorf(at, "write the URL of %q as sftp://USER@HOST/FOLDER", c.Name)
	case config.Key == "" && config.Password == "":
		d.Errorf(at, "%q needs a key or a password", c.Name)
	case len(config.HostKeys) == 0:
		d.Warnf(at, "%q has no host_key, so it stays down; its state will say which key the server shows", c.Name)
	}
	config.Check(d, c, func(folder string) bool { return locate(c, folder) == locate(c, ".") })
}

func open(env adapter.Env, c *site.Connection) (adapter.Connection, error) {
	config := configOf(c)
	if config.Key != "" {
		config.Key = env.Site.Path(config.Key)
	}
	if _, err := config.logins(); err != nil {
		return nil, diag.Errorf(c.Node.PosOf("key"), "cannot use the key of %q: %w", c.Name, err)
	}
	s := newServer(net.JoinHostPort(c.URL.Hostname(), cmp.Or(c.URL.Port(), "22")), config, env.Log)
	return file.Open(env, s, ".", config.Config, func(folder string) string { return locate(c, folder) }), nil
}

package site

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// ConfigFile is the name of the device's file in a site.
const ConfigFile = "sluice.yaml"

// Site is what sluice.yaml says, and where the site's files are.
type Site struct {
	Dir   string // the device's folder, absolute
	Files Folder // where processes and their files are: Dir, unless a bundle replaces it

	Device      string
	Data        string // the store's folder, absolute
	Settings    []Entry[*Node]
	Threads     int // at least 1
	Connections []*Connection
	Limits      Limits
	// Encoding, unless empty, is that of CSV and plain text for which nothing names one.
	Encoding string

	sections map[string]any
	secrets  []string
	replaced map[string]string
	hidden   func() []string

	deviceFiles []deviceFile
}

// Options says what a sluice.yaml may hold, and how it is read.
type Options struct {
	Kinds    []*Kind
	Sections []AnySection
	// Lookup gives the value of a ${NAME}. Nil is the process's environment.
	Lookup func(name string) (string, bool)
	// RequireEnv makes an unset variable an error instead of a warning.
	RequireEnv bool
	// Replaced holds, by name, where some of the site's files are kept instead.
	Replaced map[string]string
	// Hidden, if set, gives all that Redact is to hide, the longest first. That may come to be more than this site's secrets.
	Hidden func() []string
}

// Load reads the sluice.yaml (or sluice.yml) of the site in dir, and reports
// its faults to d. It returns nil if there is no readable file; after lesser
// faults it returns what it could read, so that the processes can be checked.
func Load(d *Decoder, dir string, o Options) *Site {
	if base := filepath.Base(dir); base == ConfigFile || base == "sluice.yml" {
		dir = filepath.Dir(dir)
	}
	name := ConfigFile
	data, err := os.ReadFile(filepath.Join(dir, name))
	if other, otherErr := os.ReadFile(filepath.Join(dir, "sluice.yml")); otherErr == nil {
		if err == nil {
			d.Errorf(diag.Pos{File: "sluice.yml"}, "the site also has a %s; keep one of them", ConfigFile)
		} else {
			name, data, err = "sluice.yml", other, nil
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		advice := `; "sluice init" makes a site`
		if _, err := os.Stat(filepath.Join(dir, ConfigFile+".txt")); err == nil {
			advice = "; take .txt off the name of " + ConfigFile + ".txt"
		}
		d.Errorf(diag.Pos{File: dir}, "no %s here%s", ConfigFile, advice)
		return nil
	case err != nil:
		d.Errorf(diag.Pos{File: filepath.Join(dir, name)}, "%w", cause(err))
		return nil
	}
	return Read(d, dir, d.Parse(name, data), o)
}

// Read is Load for a file that is already parsed, wherever it is kept.
func Read(d *Decoder, dir string, root *Node, o Options) *Site {
	dir, err := filepath.Abs(dir)
	d.Report(err)
	if err != nil || root == nil {
		return nil
	}
	d.env = &environment{lookup: o.Lookup, required: o.RequireEnv}
	if o.Lookup == nil {
		d.env.lookup = os.LookupEnv
	}
	s := Config(o).Decode(d, root)
	s.secrets, d.secrets, d.env = d.secrets, nil, nil
	s.deviceFiles, d.deviceFiles = d.deviceFiles, nil
	// The longest first, so that a secret that holds another is hidden whole.
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })

	s.Dir, s.Files = dir, Folder(dir)
	s.Data = s.Path(s.Data)
	s.replaced = o.Replaced
	s.hidden = o.Hidden
	s.Threads = cmp.Or(s.Threads, runtime.GOMAXPROCS(0))
	if s.Device == "" {
		host, _ := os.Hostname() // a machine without a name gets the last resort
		s.Device = cmp.Or(host, "sluice")
	}
	return &s
}

// Config declares sluice.yaml.
func Config(o Options) Type[Site] {
	fields := []Field[Site]{
		Key(
			"device",
			Parsed("a name", deviceName),
			func(s *Site) *string { return &s.Device },
			"This device's name, unique in its fleet: letters, digits, `.`, `_` and `-`. The default is the host's name.",
		),
		Key("data", String().Called("a folder"), func(s *Site) *string { return &s.Data }, "The store's folder.").Default("data"),
		Key(
			"settings",
			Map(Text()),
			func(s *Site) *[]Entry[*Node] { return &s.Settings },
			"This device's values for the settings that processes declare.",
		),
		Key(
			"threads",
			Int(1, 1024),
			func(s *Site) *int { return &s.Threads },
			"How many CPUs the whole appliance may use. The default is all.",
		),
		Key(
			"encoding",
			Encoding(),
			func(s *Site) *string { return &s.Encoding },
			"The character encoding of CSV and plain text, where neither they nor their connection name one. The default is UTF-8.",
		),
		Set("connections", Map(connectionType(o.Kinds)), func(s *Site, entries []Entry[*Connection]) {
			for _, e := range entries {
				s.Connections = append(s.Connections, e.Value)
			}
		}, "What processes receive from, send to and invoke, by name."),
		Key("limits", limitsType(), func(s *Site) *Limits { return &s.Limits }, "What one message may cost.").Default("{}"),
	}
	for _, section := range o.Sections {
		fields = append(fields, section.field())
	}
	return Object(
		ConfigFile,
		"The device's own file. Any value may hold `${NAME}` or `${NAME:-default}`, read from the environment.",
		fields...)
}

// deviceName admits what is safe in a topic, a client id and a file name.
func deviceName(name string) (string, error) {
	if strings.Trim(name, ".") == "" || len(name) > 64 ||
		strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("._-", r) }) {
		return "", errors.New(`use up to 64 letters, digits, ".", "_" and "-"`)
	}
	return name, nil
}

// Path resolves a path from sluice.yaml. It belongs to the device, so it may be
// absolute or lead out of the site.
func (s *Site) Path(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if other, isReplaced := s.replaced[path.Clean(name)]; isReplaced {
		return other
	}
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(s.Dir, name)
}

// Connection returns the connection of that name, or an error with a suggestion.
func (s *Site) Connection(name string) (*Connection, error) {
	names := make([]string, len(s.Connections))
	for i, c := range s.Connections {
		if c.Name == name {
			return c, nil
		}
		names[i] = c.Name
	}
	return nil, diag.Errorf(diag.Pos{}, "no connection %q%s", name, diag.Suggest(name, names))
}

// Secrets returns the values of the secret fields and the URLs' passwords.
func (s *Site) Secrets() []string {
	return slices.DeleteFunc(slices.Clone(s.secrets), func(secret string) bool { return secret == "" })
}

// Redact hides the site's secrets in text. As in the log, one of under four
// bytes is left: blotting it out of every word would only spell it out.
func (s *Site) Redact(text string) string {
	secrets := s.secrets
	if s.hidden != nil {
		secrets = s.hidden()
	}
	for _, secret := range secrets {
		if len(secret) >= 4 {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

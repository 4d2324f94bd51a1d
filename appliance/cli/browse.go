package cli

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/adapter/all"
	"github.com/sluice/sluice/appliance/internal/logging"
	"github.com/sluice/sluice/appliance/internal/manage/node"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/site"
)

// browsing is the argument of opBrowse.
type browsing struct {
	Connection string `json:"connection"`
	adapter.Query
}

var opBrowse = node.NewOp[browsing, adapter.Listing]("connection.browse").For(node.Look)

func (a *app) browseCommand() *cobra.Command {
	var b browsing
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "browse SITE CONNECTION [KEY=VALUE...]",
		Short: "List a controller's tags with their values, as YAML to paste",
		Long: "List a controller's tags with their values, as YAML to paste. It only reads.\n\n" +
			"For OPC UA, node says where to start and depth how far to go. For Modbus, the keys\n" +
			"are those of the first tag, and count says how many follow.",
		Example: "  sluice browse gateway press\n" +
			"  sluice browse gateway press 'node=nsu=urn:press;s=Line1' --csv > tags.csv\n" +
			"  sluice browse gateway meter holding=100 count=8 type=float32 --device gw-01",
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments("SITE", "CONNECTION")(cmd, args[:min(len(args), 2)])
		},
	}
	s := a.steer(cmd)
	cmd.Flags().IntVar(&b.Limit, "limit", 1000, "the most that are listed")
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print a tag list for a file")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		b.Connection = args[1]
		for _, pair := range args[2:] {
			key, value, ok := strings.Cut(pair, "=")
			if !ok {
				return usagef("write %q as KEY=VALUE, such as holding=0 or node=i=85", pair)
			}
			b.Keys = append(b.Keys, message.Field{Name: key, Value: value})
		}
		listing, err := ask(cmd, args[0], opBrowse, b)
		if errors.Is(err, node.ErrNotRunning) {
			listing, err = b.directly(cmd.Context(), args[0])
		}
		if err != nil {
			return err
		}
		defer s.noteMore(listing.More)
		if asCSV {
			return s.printTagList(listing.Tags)
		}
		return show(s, listing, func() error { return s.printTags(listing.Tags) })
	}
	return cmd
}

// browse uses the running appliance's connection, since a serial port or a small device has room for only one.
func (a *appliance) browse(ctx context.Context, b browsing) (adapter.Listing, error) {
	if _, err := a.Site().Connection(b.Connection); err != nil {
		return adapter.Listing{}, err
	}
	return b.through(ctx, a.Connection(b.Connection))
}

// directly browses from this command, when no appliance runs the site.
func (b browsing) directly(ctx context.Context, dir string) (listing adapter.Listing, err error) {
	var d site.Decoder
	s := site.Load(&d, dir, siteOptions())
	if d.Faults() > 0 {
		return listing, d.Err()
	}
	c, err := s.Connection(b.Connection)
	if err != nil {
		return listing, err
	}
	if c.Kind != nil && !c.Kind.Browsable {
		return listing, b.notBrowsable()
	}
	opened, err := all.Open(adapter.Env{Site: s, Log: zerolog.Nop()}, c)
	if err != nil {
		return listing, err
	}
	defer opened.Close()
	listing, err = b.through(ctx, opened)
	if err != nil {
		err = errors.New(s.Redact(err.Error()))
	}
	return listing, err
}

func (b browsing) notBrowsable() error {
	return fmt.Errorf("%q cannot be browsed; only a controller has tags to list", b.Connection)
}

func (b browsing) through(ctx context.Context, c adapter.Connection) (adapter.Listing, error) {
	browser, ok := c.(adapter.Browser)
	switch {
	case !ok:
		return adapter.Listing{}, b.notBrowsable()
	case b.Limit < 1:
		return adapter.Listing{}, errors.New("the limit must be at least 1")
	}
	listing, err := browser.Browse(ctx, b.Query)
	if err != nil {
		return listing, fmt.Errorf("cannot browse %s: %s", b.Connection, adapter.FaultOf(err).Detail)
	}
	return listing, nil
}

// printTags prints the key "tags" of a receive entry. What cannot be a tag is a comment.
func (s *steering) printTags(tags []adapter.Found) error {
	plain := regexp.MustCompile(`^[\w.-]+$`)
	scalar := func(text string) string {
		if plain.MatchString(text) {
			return text
		}
		return strconv.Quote(text)
	}
	lines := []string{"tags:"}
	for _, tag := range tags {
		var keys []string
		for _, key := range tag.Keys {
			keys = append(keys, key.Name+": "+scalar(key.Value))
		}
		line := fmt.Sprintf("%s: {%s}", scalar(tag.Name), strings.Join(keys, ", "))
		if tag.Method || tag.Bad != "" {
			line = "# " + line
		}
		lines = append(lines, "  "+line+"  # "+describeTag(tag))
	}
	_, err := fmt.Fprintln(s.stdout, strings.Join(lines, "\n"))
	return err
}

// describeTag gives a tag's type and value on one short line.
func describeTag(tag adapter.Found) string {
	const longest = 100
	text := []rune(strings.Join(strings.Fields(tag.Type+" "+string(tag.Value)+" "+tag.Bad), " "))
	if len(text) > longest {
		text = append(text[:longest], '…')
	}
	return logging.Printable(string(text))
}

// printTagList prints the file that "tags" can name. Its names are the adapter's, and hold no formula.
func (s *steering) printTagList(tags []adapter.Found) error {
	for _, tag := range tags {
		if tag.Bad != "" {
			fmt.Fprintln(s.stderr, logging.Printable(fmt.Sprintf("%s is left out, since it cannot be read: %s", tag.Name, tag.Bad)))
		}
	}
	tags = slices.DeleteFunc(tags, func(tag adapter.Found) bool { return tag.Method || tag.Bad != "" })
	rows := [][]string{{"name"}}
	for i, tag := range tags {
		row := []string{tag.Name}
		for _, key := range tag.Keys {
			if i == 0 {
				rows[0] = append(rows[0], key.Name)
			}
			row = append(row, key.Value)
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(s.stdout).WriteAll(rows)
}

package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/appliance/internal/doc"
	"github.com/sluice/sluice/appliance/internal/sandbox"
	"github.com/sluice/sluice/appliance/internal/translate"
	"github.com/sluice/sluice/appliance/internal/xpath/atom"
)

func (a *app) translateCommand() *cobra.Command {
	var params []string
	var format string
	cmd := &cobra.Command{
		Use:   "translate FILE INPUT",
		Short: "Run a stylesheet or a wasm operator on an input",
		Example: "  sluice translate xslt/idoc-to-crm.xsl order.xml\n" +
			"  sluice translate idoc-to-crm.wasm - --param plant=0100 < order.xml",
		Args: arguments("FILE", "INPUT"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			in := translate.Input{Log: func(_ sandbox.Level, text string) { fmt.Fprintln(a.stderr, text) }}
			for _, p := range params {
				name, value, ok := strings.Cut(p, "=")
				if !ok || name == "" {
					return usagef("--param %q is not NAME=VALUE", p)
				}
				in.Params = append(in.Params, translate.Param{Name: name, Value: atom.NewString(value)})
			}
			reading := doc.Options{File: inputName(args[1])}
			if reading.Format, err = doc.ParseFormat(format); err != nil {
				return usagef("--format: %w", err)
			}
			return a.translate(cmd.Context(), args[0], args[1], in, reading)
		},
	}
	cmd.Flags().StringArrayVar(&params, "param", nil, "set a parameter to a string, as `NAME=VALUE`")
	cmd.Flags().StringVar(&format, "format", "", "the input's `format`, if it cannot be told from its bytes: "+strings.Join(doc.FormatNames(), ", "))
	return cmd
}

// cacheFor is where a file's compiled code is kept between commands. It is "" if
// there is no such place, or if the file is so small that compiling is as quick.
func cacheFor(file string) string {
	const small = 32 << 10
	if info, err := os.Stat(file); err != nil || info.Size() < small {
		return ""
	}
	return userCache()
}

// userCache is where commands keep compiled code, or "" if there is no such place.
func userCache() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "sluice")
}

func (a *app) translate(ctx context.Context, file, input string, in translate.Input, reading doc.Options) (err error) {
	if in.Data, err = a.readInput(nil, input, doc.DefaultSize); err != nil {
		return err
	}
	o := translate.Options{Files: a.localFiles(file), CacheDir: cacheFor(file)}
	o.Engine = sandbox.NewEngine(sandbox.Options{CacheDir: o.CacheDir})
	defer o.Engine.Close()
	t, err := translate.Open(ctx, filepath.ToSlash(filepath.Clean(file)), o)
	if err != nil {
		return err
	}
	if t.ReadsTree() {
		if input != "-" {
			in.Base = filepath.ToSlash(filepath.Clean(input))
		}
		reading.External = o.Data
		if in.Tree, err = doc.Parse(in.Data, reading); err != nil {
			return err
		}
		in.Data = nil
	}
	out, err := t.Bytes(ctx, nil, in)
	if err != nil {
		return err
	}
	_, err = a.stdout.Write(out)
	return err
}

// localFiles are the files of a stylesheet that the command line names.
func (a *app) localFiles(file string) translate.Files {
	files := translate.Local(file, doc.Limits{})
	if file == "-" {
		fromDisk, stdin := files.Module, sync.OnceValues(func() ([]byte, error) { return a.readInput(nil, file, doc.DefaultSize) })
		files.Module = func(name string) ([]byte, error) {
			if name == file {
				return stdin()
			}
			return fromDisk(name)
		}
	}
	return files
}

package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/flow/plan/rehearsal"
	"github.com/sluice/sluice/appliance/internal/logging"
	"github.com/sluice/sluice/appliance/internal/manage/bundle/pack"
	"github.com/sluice/sluice/appliance/internal/manage/control"
	"github.com/sluice/sluice/appliance/internal/site"
)

func (a *app) checkCommand() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:     "check SITE",
		Short:   "Report every error in a site, and warn of the usual traps",
		Example: "  sluice check gateway\n  sluice check gateway --strict",
		Args:    arguments("SITE"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.check(cmd.Context(), args[0], strict) },
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	return cmd
}

func (a *app) check(ctx context.Context, dir string, strict bool) error {
	var d site.Decoder
	declared := siteOptions()
	processes := 0
	s := site.Load(&d, dir, declared)
	if s == nil {
		// Without the connections, only the other files' syntax can be judged.
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			site.Folder(dir).ParseAll(&d, "processes")
			site.Folder(dir).ParseAll(&d, "tests")
		}
	} else {
		control.Check(&d, s)
		s.CheckDeviceFiles(&d)
		checkTables(&d, s)
		checkSettings(&d, s)
		set := plan.Load(ctx, &d, s, plan.Options{Kinds: declared.Kinds, CacheDir: userCache()})
		defer set.Close()
		rehearsal.Load(&d, s).Check(&d, set)
		processes = len(set.Plans)
		if processes == 0 && d.Faults() == 0 {
			d.Warnf(diag.Pos{File: dir}, "the site has no processes; they go in processes/*.yaml")
		}
	}
	faults := d.Errors()
	warnings := d.Warnings()
	for _, e := range faults {
		fmt.Fprintln(a.stderr, logging.Printable(e.Error()))
	}
	for _, w := range warnings {
		fmt.Fprintln(a.stderr, logging.Printable(diag.Errorf(w.Pos, "warning: %w", w.Err).Error()))
	}
	if len(faults) > 0 || strict && len(warnings) > 0 {
		return fmt.Errorf("%s, %s", counted(len(faults), "error", "errors"), counted(len(warnings), "warning", "warnings"))
	}
	_, err := fmt.Fprintf(a.stdout, "ok: %s, %s\n",
		counted(processes, "process", "processes"), counted(len(s.Connections), "connection", "connections"))
	return err
}

// checkTables only warns, because a table may reach the device after the site.
func checkTables(d *site.Decoder, s *site.Site) {
	for _, c := range s.Connections {
		if c.Kind == nil || !c.Kind.Lookup || c.URL.Opaque == "" {
			continue
		}
		if _, err := os.Stat(s.Path(c.URL.Opaque)); err != nil {
			d.Warnf(c.Node.PosOf("url"), "no file %q; lookups in %q will wait for it", c.URL.Opaque, c.Name)
		}
	}
}

// checkSettings warns of a mistyped setting, which would silently leave the
// default in force. One that resembles none may be for processes yet to come.
func checkSettings(d *site.Decoder, s *site.Site) {
	var declared []string
	for _, e := range pack.Settings(s.Files) {
		declared = append(declared, e.Key)
	}
	for _, e := range s.Settings {
		if advice := diag.Suggest(e.Key, declared); advice != "" && !slices.Contains(declared, e.Key) {
			d.Warnf(e.Pos, "no process declares the setting %q%s", e.Key, advice)
		}
	}
}

package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/appliance/internal/logging"
	"github.com/sluice/sluice/appliance/internal/optimize"
	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/site"
)

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain SITE PROCESS",
		Short:   "Show a process before and after it is optimized, and why",
		Example: "  sluice explain gateway orders\n  sluice explain gateway orders --mermaid",
		Args:    arguments("SITE", "PROCESS"),
	}
	s := a.steer(cmd)
	mermaid := cmd.Flags().Bool("mermaid", false, "print a Mermaid flowchart")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *mermaid && s.json {
			return usagef("give --json or --mermaid, not both")
		}
		e, err := explain(cmd.Context(), args[0], args[1])
		if err != nil {
			return err
		}
		if *mermaid {
			return a.printLines(e.Mermaid())
		}
		return show(s, e, func() error { return a.printLines(e.Text()) })
	}
	return cmd
}

func explain(ctx context.Context, dir, name string) (*optimize.Explanation, error) {
	var d site.Decoder
	declared := siteOptions()
	s := site.Load(&d, dir, declared)
	if s == nil {
		return nil, d.Err()
	}
	set := plan.Load(ctx, &d, s, plan.Options{Kinds: declared.Kinds, CacheDir: userCache()})
	defer set.Close()
	if err := d.Err(); err != nil {
		return nil, err
	}
	written, err := set.Plan(name)
	if err != nil {
		return nil, err
	}
	result := optimize.Rules(written.Process, optimize.Options{Read: set.Source})
	result.Notes = append(result.Notes, optimize.Blocked(result.Process)...)
	return optimize.Explain(written.Process, result), nil
}

func (a *app) printLines(text string) error {
	for line := range strings.Lines(text) {
		if _, err := fmt.Fprintln(a.stdout, logging.Printable(strings.TrimSuffix(line, "\n"))); err != nil {
			return err
		}
	}
	return nil
}

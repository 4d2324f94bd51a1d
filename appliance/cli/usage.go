package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// arguments accepts exactly the named arguments, and names one that is
// missing. A last name that ends in "..." may repeat.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " "))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.HasSuffix(names[len(names)-1], "...")) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// needCommand is what a group of commands does when it is given none of them.
func needCommand(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("missing command")
	}
	var names []string
	for _, sub := range group.Commands() {
		names = append(names, sub.Name())
	}
	return usagef("unknown command %q%s", args[0], diag.Suggest(args[0], names))
}

// briefUsage is what follows a usage error.
func briefUsage(cmd *cobra.Command) string {
	if cmd.HasSubCommands() {
		return cmd.UsageString()
	}
	return fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n\nRun %q for more.\n", cmd.UseLine(), cmd.Example, cmd.CommandPath()+" --help")
}

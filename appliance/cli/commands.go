package cli

import "github.com/spf13/cobra"

// commands lists every command. Each is one file.
func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.checkCommand(),
		a.compileCommand(),
		a.deadCommand(),
		a.evalCommand(),
		a.explainCommand(),
		a.importCommand(),
		a.initCommand(),
		a.messageCommand(),
		a.pauseCommand(),
		a.resumeCommand(),
		a.ruleCommand(),
		a.runCommand(),
		a.schemaCommand(),
		a.statsCommand(),
		a.statusCommand(),
		a.testCommand(),
		a.translateCommand(),
		a.tryCommand(),
		a.validateCommand(),
		a.versionCommand(),
	}
}

// Package command runs a tool, and the programs that it calls. A failure is
// never silent: it names the command and quotes its complaints.
package command

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
)

// Output runs a program and returns what it prints, also if it fails.
func Output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, err
}

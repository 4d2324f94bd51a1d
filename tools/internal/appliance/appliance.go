// Package appliance runs the built binary for a tool. Whatever it starts, Stop
// ends and waits for.
package appliance

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/sluice/sluice/tools/internal/measure"
)

// Appliance is a running "sluice run".
type Appliance struct {
	binary, site string
	cmd          *exec.Cmd
	exited       chan struct{}
	err          error // of the process, once exited is closed
}

// Start runs the site and returns once it has logged "ready". Warnings, errors
// and whatever is not a log line go to trouble. Cancelling ctx stops it.
func Start(ctx context.Context, binary, site string, env []string, trouble io.Writer) (*Appliance, error) {
	cmd := exec.CommandContext(ctx, binary, "run", site)
	cmd.Env = append(os.Environ(), env...)
	return start(cmd, binary, site, trouble)
}

// StartInCrowd is Start for one of very many on a machine. It runs on one core, at the lowest priority,
// and Linux may let its timers be 200 ms late. Badger's compactors wake 40 times a second while
// they run, and 200 appliances would spend a core on that.
func StartInCrowd(ctx context.Context, binary, site string, trouble io.Writer) (*Appliance, error) {
	const script = `echo 200000000 >/proc/self/timerslack_ns; exec nice -n 19 "$0" run "$1"`
	cmd := exec.CommandContext(ctx, "sh", "-c", script, binary, site)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	return start(cmd, binary, site, trouble)
}

func start(cmd *exec.Cmd, binary, site string, trouble io.Writer) (*Appliance, error) {
	EndWithTool(cmd)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	a := &Appliance{binary: binary, site: site, cmd: cmd, exited: make(chan struct{})}
	ready := make(chan struct{}, 1)
	go func() {
		defer close(a.exited)
		follow(log, ready, trouble)
		a.err = cmd.Wait()
	}()
	select {
	case <-ready:
		return a, nil
	case <-a.exited:
		return nil, errors.Join(errors.New("the appliance ended before it was ready"), a.err)
	}
}

func follow(log io.Reader, ready chan<- struct{}, trouble io.Writer) {
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadBytes('\n')
		var event struct{ Level, Message string }
		if json.Unmarshal(line, &event) != nil || event.Level != "info" && event.Level != "debug" {
			fmt.Fprintf(trouble, "%s", line)
		}
		if event.Message == "ready" && len(ready) == 0 {
			ready <- struct{}{}
		}
		if err != nil {
			return
		}
	}
}

// Stop lets the appliance drain, kills it if that takes a minute, and returns
// what it cost. It may be called again.
func (a *Appliance) Stop() (measure.Cost, error) {
	_ = a.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-a.exited:
	case <-time.After(time.Minute):
		_ = a.cmd.Process.Kill() // as above
		<-a.exited
	}
	return measure.Of(a.cmd.ProcessState), a.err
}

// Kill ends the appliance as kill -9 does.
func (a *Appliance) Kill() {
	_ = a.cmd.Process.Kill() // it may have ended already
	<-a.exited
}

// Signal sends the appliance a signal, such as SIGSTOP.
func (a *Appliance) Signal(s os.Signal) error { return a.cmd.Process.Signal(s) }

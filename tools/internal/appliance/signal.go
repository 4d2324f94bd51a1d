package appliance

import "os"

// Signal sends the appliance a signal, such as SIGSTOP.
func (a *Appliance) Signal(s os.Signal) error { return a.cmd.Process.Signal(s) }

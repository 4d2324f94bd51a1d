package testserver

import (
	"cmp"
	"embed"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

//go:embed plc
var simulators embed.FS

// The makes of simulated controllers. CI has those that need no Python; a test of
// the others skips wherever they are not installed.
const (
	Libmodbus   = "libmodbus"
	Pymodbus    = "pymodbus"
	Asyncua     = "asyncua"
	NodeOPCUA   = "node-opcua"
	Tahu        = "sparkplug-client"
	Pysparkplug = "pysparkplug"
)

// PythonVariable names a Python that has asyncua, pymodbus and pysparkplug, if python3 does not.
const PythonVariable = "SLUICE_TEST_PYTHON"

// PLC is a running simulator of a controller. Its program in the folder plc says what it has.
type PLC struct {
	// Addr is its host and port, or the client's end of its serial line.
	Addr string
	// Log is what it has printed.
	Log Log

	t       testing.TB
	command []string
	child   *child
}

// Start starts it again, in the same place and with its first values. The arguments are added to its own.
func (p *PLC) Start(arguments ...string) {
	p.t.Helper()
	before := strings.Count(p.Log.String(), "listening\n")
	cmd := exec.Command(p.command[0], slices.Concat(p.command[1:], arguments)...)
	p.child = launch(p.t, cmd, &p.Log, func() bool { return strings.Count(p.Log.String(), "listening\n") > before })
	p.t.Cleanup(p.Kill)
}

// Kill ends it at once.
func (p *PLC) Kill() { p.child.stop(syscall.SIGKILL) }

// simulator writes one of the programs out, and returns its path.
func simulator(t testing.TB, name string) string {
	t.Helper()
	text, err := simulators.ReadFile("plc/" + name)
	must(t, err)
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, text, 0o600))
	return path
}

// need skips a test unless a command succeeds. If CI must have that make, it fails the test there instead.
func need(t testing.TB, maker, remedy string, command ...string) {
	t.Helper()
	out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err == nil {
		return
	}
	if os.Getenv("CI") == "true" && !slices.Contains([]string{Pymodbus, Asyncua, Pysparkplug}, maker) {
		t.Fatalf("%s is missing: %s\n%v: %s", maker, remedy, err, out)
	}
	t.Skipf("%s is missing: %s", maker, remedy)
}

func python(t testing.TB, module, script string) []string {
	t.Helper()
	interpreter := cmp.Or(os.Getenv(PythonVariable), "python3")
	need(t, module, "run pip install "+module+", and name that Python in $"+PythonVariable,
		interpreter, "-c", "import importlib.util as u; assert u.find_spec('"+module+"')")
	return []string{interpreter, simulator(t, script)}
}

func nodeJS(t testing.TB, module, script string) []string {
	t.Helper()
	need(t, module, "install it with npm, and name its node_modules in $NODE_PATH", "node", "-e", "require.resolve('"+module+"')")
	return []string{"node", simulator(t, script)}
}

func modbusCommand(t testing.TB, maker string) []string {
	t.Helper()
	if maker == Pymodbus {
		return python(t, maker, "pymodbus_server.py")
	}
	source := simulator(t, "libmodbus.c")
	binary := strings.TrimSuffix(source, ".c")
	need(t, maker, "install the packages gcc and libmodbus-dev", "gcc", "-o", binary, source, "-lmodbus")
	return []string{binary}
}

// StartModbus starts a Modbus TCP server, whose first holding registers have these values.
func StartModbus(t testing.TB, maker string, registers ...string) *PLC {
	t.Helper()
	p := &PLC{Addr: FreeAddr(t), t: t}
	_, port, _ := net.SplitHostPort(p.Addr)
	p.command = slices.Concat(modbusCommand(t, maker), []string{port}, registers)
	p.Start()
	return p
}

// StartModbusRTU is StartModbus on a pair of pseudo-terminals.
func StartModbusRTU(t testing.TB, maker string, registers ...string) *PLC {
	t.Helper()
	dir := t.TempDir()
	p := &PLC{Addr: filepath.Join(dir, "client"), t: t}
	port := filepath.Join(dir, "server")
	p.command = slices.Concat(modbusCommand(t, maker), []string{port}, registers)
	line := exec.Command(program(t, "socat", "socat"), "pty,raw,echo=0,link="+p.Addr, "pty,raw,echo=0,link="+port)
	launch(t, line, new(Log), func() bool {
		_, err := os.Stat(port)
		return err == nil
	})
	p.Start()
	return p
}

// StartOPCUA starts an OPC UA server that shows the certificate in a PEM file, which also has its key.
func StartOPCUA(t testing.TB, maker, certificate string) *PLC {
	t.Helper()
	p := &PLC{Addr: FreeAddr(t), t: t}
	if maker == Asyncua {
		p.command = python(t, maker, "asyncua_server.py")
	} else {
		p.command = nodeJS(t, maker, "node_opcua.js")
	}
	_, port, _ := net.SplitHostPort(p.Addr)
	p.command = append(p.command, port, certificate)
	p.Start()
	return p
}

// StartSparkplug starts a Sparkplug edge node, which logs in as ada with the password
// lovelace at the broker at a host and port of loopback.
func StartSparkplug(t testing.TB, maker, broker string) *PLC {
	t.Helper()
	p := &PLC{Addr: broker, t: t}
	if maker == Pysparkplug {
		p.command = python(t, maker, "pysparkplug_node.py")
	} else {
		p.command = nodeJS(t, maker, "tahu.js")
	}
	_, port, _ := net.SplitHostPort(broker)
	p.command = append(p.command, port)
	p.Start()
	return p
}

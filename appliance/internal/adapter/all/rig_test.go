package all

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

// device is the real program on a site, used as an integrator would.
type device struct {
	t           *testing.T
	binary, dir string
	log         testserver.Log
	cmd         *exec.Cmd
}

func build(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "sluice")
	if out, err := exec.Command("go", "build", "-o", binary, "github.com/sluice/sluice/cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

// write saves a file of the site. Tabs stand for two spaces each.
func (d *device) write(name, text string) {
	d.t.Helper()
	path := filepath.Join(d.dir, name)
	at.Must(d.t, os.MkdirAll(filepath.Dir(path), 0o777))
	at.Must(d.t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "\t", "  ")), 0o666))
}

func (d *device) connect(lines ...string) {
	d.write("sluice.yaml", "device: gw\nconnections:\n  "+strings.Join(lines, "\n  "))
}

func (d *device) process(name, receive string, steps ...string) {
	d.write("processes/"+name+".yaml", "name: "+name+"\nreceive: "+receive+"\nsteps:\n- "+strings.Join(steps, "\n- "))
}

func (d *device) command(args ...string) *exec.Cmd {
	cmd := exec.Command(d.binary, args...)
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), "XDG_CACHE_HOME="+filepath.Join(d.dir, ".cache"))
	return cmd
}

func (d *device) output(args ...string) string {
	d.t.Helper()
	out, err := d.command(args...).CombinedOutput()
	if err != nil {
		d.t.Fatalf("%v: %v: %s", args, err, out)
	}
	return string(out)
}

func (d *device) start() {
	d.t.Helper()
	before := strings.Count(d.log.String(), `"ready"`)
	d.cmd = d.command("run", ".")
	d.cmd.Stderr = &d.log
	at.Must(d.t, d.cmd.Start())
	d.logged(`"ready"`, before+1)
}

func (d *device) logged(text string, times int) {
	d.t.Helper()
	testserver.Eventually(d.t, "the log to say "+text, func() bool { return strings.Count(d.log.String(), text) >= times })
}

func (d *device) stop(signal syscall.Signal) {
	if d.cmd == nil {
		return
	}
	_ = d.cmd.Process.Signal(signal) // Wait tells if it had ended
	if err := d.cmd.Wait(); err != nil && signal != syscall.SIGKILL {
		d.t.Error(err)
	}
	d.cmd = nil
}

// holds waits until a file of the site has that text in it.
func (d *device) holds(pattern, text string) {
	d.t.Helper()
	testserver.Eventually(d.t, pattern+" to hold "+text, func() bool {
		names, _ := filepath.Glob(filepath.Join(d.dir, pattern))
		for _, name := range names {
			if body, err := os.ReadFile(name); err == nil && strings.Contains(string(body), text) {
				return true
			}
		}
		return false
	})
}

// post returns the status and the body of the answer.
func (d *device) post(url, body string) (int, string) {
	d.t.Helper()
	r, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	at.Must(d.t, err)
	r.Header.Set("Authorization", "Bearer secret")
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	at.Must(d.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	at.Must(d.t, err)
	return response.StatusCode, strings.TrimSpace(string(answer))
}

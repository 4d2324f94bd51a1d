package cli

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/sluice/sluice/appliance/internal/delivery/trigger"
	"github.com/sluice/sluice/appliance/internal/manage/node"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

// Each archive in this folder is a site as a release left it, killed at work.
// None is ever changed or removed. To add that of a new release, here and in plantReleases:
//
//	go test ./appliance/cli -run 'TestWrite.*Release' -release NAME
const releases = "testdata/released"

var (
	release       = flag.String("release", "", "write the archive of a release with this name")
	releaseBinary = flag.String("release.binary", "sluice", "the binary that writes it")
)

const largeMessage = 3 << 19 // a body that the store keeps in a file

// released is a site that some binary runs.
type released struct {
	*testing.T
	binary, dir, broker string
	env                 []string
}

func newReleased(t *testing.T, binary, crm string) released {
	dir := t.TempDir()
	broker := testserver.StartMosquitto(t).Addr
	env := append(
		os.Environ(),
		"CRM="+crm,
		"BROKER="+broker,
		brokerVariable+"=",
		passwordVariable+"=",
		keyVariable+"="+filepath.Join(t.TempDir(), "key"),
	)
	return released{t, binary, dir, broker, env}
}

func (r released) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r released) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.binary, args...)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

// sluice runs a command that must succeed, and wants its output to hold a text.
func (r released) sluice(line, want string) string {
	r.Helper()
	var log bytes.Buffer
	cmd := r.command(strings.Fields(line)...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil || !bytes.Contains(out, []byte(want)) {
		r.Fatalf("sluice %s: %v, and want %q in:\n%s%s", line, err, want, out, &log)
	}
	return string(out)
}

// run starts the appliance, and returns what kills it.
func (r released) run() (kill func()) {
	cmd := r.start()
	return func() { end(cmd, syscall.SIGKILL) }
}

// end signals an appliance, which may be dead already, and waits for it.
func end(cmd *exec.Cmd, signal syscall.Signal) { _, _ = cmd.Process.Signal(signal), cmd.Wait() }

// start starts the appliance, and waits until it is ready.
func (r released) start() *exec.Cmd {
	var log testserver.Log
	cmd := r.command("run", ".")
	cmd.Stderr = &log
	r.must(cmd.Start())
	r.Cleanup(func() {
		end(cmd, syscall.SIGKILL)
		if r.Failed() {
			r.Log(&log)
		}
	})
	testserver.Eventually(r.T, "ready", func() bool { return strings.Contains(log.String(), `"message":"ready"`) })
	return cmd
}

func (r released) write(name, text string) {
	r.must(os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600))
}

func (r released) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(text)
}

// drop hands over files, each as NAME TEXT, and waits until the appliance has dealt with them.
func (r released) drop(files ...string) {
	for _, file := range files {
		name, text, _ := strings.Cut(file, " ")
		r.write("in/"+name, text)
		testserver.Eventually(r.T, name+" is taken", func() bool {
			var status node.Status
			r.must(json.Unmarshal([]byte(r.sluice("status . --json", "")), &status))
			return r.read("in/"+name) == "" &&
				!slices.ContainsFunc(status.Processes, func(p trigger.Status) bool { return p.State == "running" && p.Queued > 0 })
		})
	}
}

func (r released) writes(name, want string) {
	r.Helper()
	testserver.Eventually(
		r.T,
		fmt.Sprintf("%s holds %s", name, want),
		func() bool { return strings.TrimSpace(r.read("out/"+name)) == want },
	)
}

func TestWriteRelease(t *testing.T) {
	if *release == "" {
		t.Skip("it writes the archive that -release names")
	}
	r := newReleased(t, *releaseBinary, testserver.FreeAddr(t))
	site, err := txtar.ParseFile(releases + "/site.txtar")
	r.must(err)
	r.must(txtar.Write(site, r.dir))
	r.sluice("compile length.xsl -o length.wasm", "")
	bundles := strings.Contains(r.sluice("--help", ""), "  bundle ")
	if bundles {
		r.write(
			"sluice.yaml",
			r.read(
				"sluice.yaml",
			)+"optimizer: {monitor: persistent, analysis_interval: 1s}\ncontrol: {connection: cloud, keys: "+strings.TrimSpace(
				r.sluice("bundle keygen", "RW"),
			)+"}\n",
		)
		r.sluice("bundle pack . --version 1 -o bundle.sluice", "")
		r.must(os.RemoveAll(filepath.Join(r.dir, "processes")))
	}
	kill := r.run()
	if bundles {
		r.sluice("bundle push bundle.sluice --device gw --wait-offline", "runs 1")
		r.sluice("setting set . plant 0100", "")
		r.sluice("key add . "+r.sluice("bundle keygen "+filepath.Join(t.TempDir(), "key"), ""), "")
	}
	r.sluice("pause . queued", "")
	r.sluice("rule add . --name slow --service crm --count 3", "")
	r.drop("small.queued <a>four</a>", "large.queued <a>"+strings.Repeat("x", largeMessage)+"</a>", "a.dead <a>Öl</a>", "a.outbox waited",
		`1.state {"id":1,"n":5}`, `1.batch {"n":1}`, `a.left {"id":7,"side":"left"}`)
	r.writes("1.state", `{"sum":5}`)
	if bundles {
		time.Sleep(3 * time.Second) // for the monitor to store its measurements
	}
	kill()
	r.must(r.archive(filepath.Join(releases, *release+".zip")))
}

// archive zips the site without what an appliance makes anew: compiled code,
// its socket and its reserve of disk space.
func (r released) archive(path string) error {
	for _, name := range []string{"out", "data/cache", "data/sluice.sock", "data/reserve"} {
		r.must(os.RemoveAll(filepath.Join(r.dir, name)))
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	w := zip.NewWriter(file)
	return errors.Join(w.AddFS(os.DirFS(r.dir)), w.Close(), file.Close())
}

func eachRelease(t *testing.T, folder string, test func(*testing.T, fs.FS)) {
	paths, _ := filepath.Glob(folder + "/*.zip")
	if len(paths) == 0 {
		t.Fatal("no archives in " + folder)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			archive, err := zip.OpenReader(path)
			if err != nil {
				t.Fatal(err)
			}
			defer archive.Close()
			test(t, archive)
		})
	}
}

func TestWhatAReleaseStoredOpensWhole(t *testing.T) {
	eachRelease(t, releases, func(t *testing.T, archive fs.FS) {
		delivered := make(chan string, 8)
		crm := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			delivered <- request.URL.Path + " " + string(body)
		}))
		defer crm.Close()
		r := newReleased(t, "sluice", crm.Listener.Addr().String())
		r.must(os.CopyFS(r.dir, archive))
		bundles := r.read("bundle.sluice") != ""
		if bundles {
			r.sluice("stats . --process state", "assign")
		}
		identity := r.read("data/identity.json")
		kill := r.run()

		if got := testserver.Next(t, delivered); got != "/orders waited" {
			t.Errorf("the outbox had %q", got)
		}
		r.sluice("rule list .", "slow")
		letter := strings.Fields(strings.Split(r.sluice("dead list .", "unwanted"), "\n")[1])[0]
		r.sluice("dead show . --body "+letter, "<a>Öl</a>")
		r.sluice("status .", "paused")
		r.sluice("resume . queued", "")
		r.writes("small.queued", "4")
		r.writes("large.queued", fmt.Sprint(largeMessage))
		r.drop(`again.state {"id":1,"n":100}`, `2.state {"id":2,"n":2}`, `2.batch {"n":2}`, `a.right {"id":7}`)
		r.writes("2.state", `{"sum":7}`)
		r.writes("batch", `[{"n":1},{"n":2}]`)
		r.writes("joined", `{"id":7,"side":"left"}`)
		if !bundles {
			return
		}
		r.sluice("bundle history .", "running the bundle 1")
		r.sluice("setting list .", "0100")
		r.sluice("key list .", "command")
		if identity != "" && r.read("data/identity.json") != identity {
			t.Error("the device has another key")
		}

		// Its bundle goes to a device that has never had one.
		kill()
		r.must(os.RemoveAll(filepath.Join(r.dir, "data")))
		r.run()
		r.sluice("key add . "+r.sluice("bundle keygen", ""), "")
		r.sluice("bundle push bundle.sluice --device gw --wait-offline", "runs 1")
		r.drop("new.queued <a>seven!!</a>")
		r.writes("new.queued", "7")
	})
}

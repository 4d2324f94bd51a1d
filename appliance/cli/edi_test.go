package cli

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/appliance/internal/mapping/wasm/wasmtest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

// withOperators returns a copy of a site that has the ready operators which its processes name.
func withOperators(t *testing.T, site string) string {
	r := released{T: t, dir: t.TempDir()}
	r.must(os.CopyFS(r.dir, os.DirFS(site)))
	processes, _ := filepath.Glob(filepath.Join(r.dir, "processes/*.yaml"))
	for _, process := range processes {
		text := r.read("processes/" + filepath.Base(process))
		for _, named := range regexp.MustCompile(`ops/([a-z0-9-]+)\.wasm`).FindAllStringSubmatch(text, -1) {
			r.must(os.MkdirAll(filepath.Join(r.dir, "ops"), 0o700))
			r.write(named[0], string(wasmtest.Go(t, "../../wasm-ops/"+named[1], "-buildmode=c-shared")))
		}
	}
	return r.dir
}

// odata is a service that wants a token with its cookie, and is down for one order until it is told otherwise.
type odata struct {
	mu      sync.Mutex
	down    string
	refused int
	orders  []string
}

func (s *odata) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	order := regexp.MustCompile(`45000\d+`).FindString(string(body))
	_, noSession := r.Cookie("session")
	switch {
	case strings.EqualFold(r.Header.Get("X-CSRF-Token"), "fetch"):
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "1", Path: "/"})
		w.Header().Set("X-CSRF-Token", "token")
	case r.Header.Get("X-CSRF-Token") != "token" || noSession != nil:
		w.Header().Set("X-CSRF-Token", "Required")
		w.WriteHeader(http.StatusForbidden)
	case order == s.down:
		s.refused++
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		s.orders = append(s.orders, order)
		w.WriteHeader(http.StatusCreated)
	}
}

func (s *odata) holds(condition func() bool) func() bool {
	return func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return condition()
	}
}

func TestZippedOrdersGoFromSFTPToODataAndAreAcknowledged(t *testing.T) {
	t.Parallel()
	server := testserver.StartOpenSSH(t)
	erp := &odata{down: "4500017312"}
	service := httptest.NewServer(erp)
	defer service.Close()
	env := append(os.Environ(),
		"SFTP_LOGIN="+server.User+"@"+server.Addr+"/~", "SFTP_HOST_KEY="+server.HostKeys["ed25519"],
		"ODATA_URL="+service.URL, "ODATA_PASSWORD=secret")
	r := released{T: t, binary: "sluice", dir: withOperators(t, "../../firmware-config/examples/edi-orders"), env: env}
	partner := released{T: t, dir: server.Home}
	r.must(os.Symlink(server.Key, filepath.Join(r.dir, "edi.key")))
	quick := strings.Replace(r.read("sluice.yaml"), "archive:", "settle: 0\n    poll: 50ms\n    archive:", 1)
	r.write("sluice.yaml", "console: false\n"+quick)

	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for _, name := range []string{"orders.edi", "__MACOSX/._orders.edi"} {
		f, err := w.Create(name)
		r.must(err)
		fmt.Fprint(f, r.read("samples/orders.edi"))
	}
	r.must(w.Close())
	r.must(os.Mkdir(filepath.Join(server.Home, "orders"), 0o700))
	partner.write("orders/a.zip", packed.String())
	partner.write("orders/cut.zip", packed.String()[:packed.Len()/2])

	kill := r.run()
	testserver.Eventually(t, "the second order to wait", erp.holds(func() bool { return erp.refused > 1 }))
	testserver.Eventually(t, "the zips to be taken", func() bool {
		return partner.read("done/a.zip") != "" && partner.read("done/cut.zip") != ""
	})
	kill()
	if answer, cause := partner.read("answers/contrl-1.edi"), partner.read("failed/cut.zip.error"); answer != "" || cause == "" {
		t.Errorf("before the ERP has confirmed, the partner has the answer %q, and for the cut zip %q", answer, cause)
	}
	erp.mu.Lock()
	erp.down = "none"
	erp.mu.Unlock()
	r.run()
	testserver.Eventually(t, "the CONTRL", func() bool { return strings.Contains(partner.read("answers/contrl-1.edi"), "UCI+77+") })
	if !erp.holds(func() bool { return fmt.Sprint(erp.orders) == "[4500017311 4500017312]" })() {
		t.Errorf("the ERP has the orders %v", erp.orders)
	}
}

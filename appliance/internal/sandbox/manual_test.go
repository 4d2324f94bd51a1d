package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestManualsGoOperator builds the manual's example in an empty folder.
func TestManualsGoOperator(t *testing.T) {
	repo, dir := must(filepath.Abs("../../..")), t.TempDir()
	manual := string(must(os.ReadFile(filepath.Join(repo, "docs/operators.md"))))
	block := func(language string, n int) string {
		text, _, _ := strings.Cut(strings.Split(manual, "```"+language+"\n")[n], "\n```")
		return text
	}
	for i, name := range []string{"main.go", "main_test.go"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(block("go", i+1)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	prepare := strings.Replace(block("sh", 2), "go get", `go mod edit -replace github.com/sluice/sluice="$REPO"`+"\ngo get", 1)
	build, _, _ := strings.Cut(block("sh", 3), "\necho")
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", prepare+"\n"+build)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "REPO="+repo, "GOPROXY=off", "GOFLAGS=-buildvcs=false")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	e := NewEngine(Options{Interpreter: true, Limits: Limits{Time: time.Hour}}) // it loads faster
	defer e.Close()
	o := must(e.LoadOperator(t.Context(), must(os.ReadFile(filepath.Join(dir, "scale.wasm")))))
	if got, _ := outcome(t.Context(), o, "T1;217\n", "unit", "K"); got != ">"+block("json", 1) {
		t.Errorf("got %s", got)
	}
}

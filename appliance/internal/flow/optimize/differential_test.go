package optimize_test

import (
	"archive/zip"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/appliance/internal/flow/optimize"
	"github.com/sluice/sluice/appliance/internal/flow/process"
)

var (
	cases    = flag.Int("cases", 400, "how many processes TestDifferential tries")
	messages = flag.Int("messages", 8, "on how many messages TestDifferential tries each process")
	seed     = flag.Uint64("seed", 1, "the seed of TestDifferential")
	only     = flag.Int("round", -1, "the one round that TestDifferential is to try again")
)

// TestDifferential looks for a random process, message and subset of the passes
// that gives another result than the process as written.
func TestDifferential(t *testing.T) {
	const batch, roundsOfRig = 25, 80
	var r *rig
	fired := map[string]int{}
	for round := 0; round*batch < *cases && !t.Failed(); round++ {
		g := generator{rand.New(rand.NewPCG(*seed, uint64(round)))}
		if round%roundsOfRig == 0 {
			r = renewed(t, r, g.randomSheets())
		}
		if *only >= 0 && round != *only {
			continue
		}
		texts := map[string]string{
			"sub1": g.process(nil, true),
			"sub2": g.process(nil, true),
			"sub3": g.process([]string{"sub1", "sub2"}, true),
		}
		for i := range batch {
			texts[fmt.Sprint("p", i)] = g.process([]string{"sub1", "sub2", "sub3"}, false)
		}
		processes := r.load(texts)
		for i := 0; i < batch && !t.Failed(); i++ {
			written := processes[fmt.Sprint("p", i)]
			inputs := make([]string, *messages)
			for j := range inputs {
				inputs[j] = g.message()
				if written.Unpacks() && !g.oneIn(4) {
					inputs[j] = zipped(r, inputs[j], g.message())
				}
			}
			result := g.rewrite(r, written, inputs)
			for _, n := range result.Notes {
				if !n.Declined {
					fired[n.Pass]++
				}
			}
			if before, after := r.run(written, inputs), r.run(result.Process, inputs); before != after {
				t.Errorf("round %d: %s\n%s\n%s", round, difference(before, after), texts[written.Name],
					optimize.Explain(written, result).Text())
			}
		}
	}
	for _, pass := range slices.Sorted(maps.Keys(fired)) {
		t.Logf("%s fired %d times", pass, fired[pass])
	}
	for _, pass := range append(optimize.Passes(), "switch-order", "lane-order") {
		if fired[pass] == 0 && *only < 0 {
			t.Errorf("%s never fired", pass)
		}
	}
}

// renewed closes a rig, which may be nil, with all that it has compiled, and returns one that has more stylesheets.
func renewed(t *testing.T, old *rig, sheets map[string]string) *rig {
	t.Helper()
	if old != nil {
		old.close()
	}
	r := newRig(t)
	r.exact = true
	for name, text := range sheets {
		r.must(os.WriteFile(filepath.Join(r.dir, "xslt", name), []byte(text), 0o644))
	}
	return r
}

func zipped(r *rig, files ...string) string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	for i, text := range files {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: fmt.Sprint("file", i)})
		r.must(err)
		_, err = io.WriteString(file, text)
		r.must(err)
	}
	r.must(archive.Close())
	return out.String()
}

func (g generator) rewrite(r *rig, p *process.Process, inputs []string) *optimize.Result {
	o := optimize.Options{Read: r.set.Source, Studies: r.studies}
	if g.oneIn(2) {
		o.Skip = slices.DeleteFunc(optimize.Passes(), func(string) bool { return !g.oneIn(3) })
	}
	result := optimize.Rules(p, o)
	if g.oneIn(3) {
		return result
	}
	// The plan is tuned for one or two of the messages, and then meets all.
	tuned := r.tune(result.Process, inputs[:1+g.IntN(2)])
	tuned.Notes = append(result.Notes, tuned.Notes...)
	return tuned
}

// difference shows the first input whose results differ.
func difference(before, after string) string {
	was := strings.Split(before, "input")
	is := strings.Split(after, "input")
	i := 0
	for i+1 < min(len(was), len(is)) && was[i] == is[i] {
		i++
	}
	return fmt.Sprintf("the input%sand now, for the input%s", was[i], is[i])
}

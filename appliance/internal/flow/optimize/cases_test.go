package optimize_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/flow/monitor"
	"github.com/sluice/sluice/appliance/internal/flow/optimize"
	"github.com/sluice/sluice/appliance/internal/flow/process"
)

var update = flag.Bool("update", false, "rewrite the results in testdata/*.txt")

// TestPasses runs each pass by itself on testdata/PASS.txt. "== NAME" starts a
// process, and each "<" line is an input for it. The ">" lines show what the pass
// makes of the process, and what the inputs lead to both before and after.
func TestPasses(t *testing.T) {
	r := newRig(t)
	for _, pass := range optimize.Passes() {
		others := slices.DeleteFunc(optimize.Passes(), func(name string) bool { return name == pass })
		r.check("testdata/"+pass+".txt", func(p *process.Process, _ []string) *optimize.Result {
			return optimize.Rules(p, optimize.Options{Read: r.set.Source, Skip: others})
		})
	}
}

// TestSwitchOrder tunes each process for its first input.
func TestSwitchOrder(t *testing.T) {
	r := newRig(t)
	r.check("testdata/switch-order.txt", func(p *process.Process, inputs []string) *optimize.Result { return r.tune(p, inputs[:1]) })
}

// TestLaneOrder tunes each fork for lanes that take as many microseconds as the
// process's setting says, since times that are measured would differ from run to run.
func TestLaneOrder(t *testing.T) {
	r := newRig(t)
	r.check("testdata/lane-order.txt", func(p *process.Process, _ []string) *optimize.Result {
		var lanes []monitor.Reading
		for micros := range strings.FieldsSeq(p.Settings.Values[0].Value) {
			took, err := time.ParseDuration(micros + "us")
			r.must(err)
			lanes = append(lanes, monitor.Reading{Runs: 100, Median: took})
		}
		stored, err := optimize.Watch(t.Context(), r.set, r.compile(p), zerolog.Nop(), nil).Save()
		r.must(err)
		profile, err := monitor.Decode(stored)
		r.must(err)
		profile.Grounds = map[string][]monitor.Reading{p.Steps[0].Head().Pos.String() + " fork": lanes}
		return optimize.Watch(t.Context(), r.set, r.compile(p), zerolog.Nop(), profile).Result()
	})
}

func (r *rig) check(file string, rewrite func(*process.Process, []string) *optimize.Result) {
	data, err := os.ReadFile(file)
	r.must(err)
	var names []string
	texts := map[string]string{}
	inputs := map[string][]string{}
	for line := range strings.Lines(string(data)) {
		switch rest := strings.TrimSpace(line[min(2, len(line)):]); {
		case strings.HasPrefix(line, "== "):
			names = append(names, rest)
		case strings.HasPrefix(line, "< "):
			inputs[names[len(names)-1]] = append(inputs[names[len(names)-1]], rest)
		case !strings.HasPrefix(line, ">") && line != "\n":
			texts[names[len(names)-1]] += line
		}
	}
	processes := r.load(texts)
	var sections []string
	for _, name := range names {
		section := "== " + name + "\n" + texts[name]
		if in := inputs[name]; in != nil {
			section += "< " + strings.Join(in, "\n< ") + "\n" + r.compare(processes[name], rewrite(processes[name], in), in)
		}
		sections = append(sections, section)
	}
	if got := strings.Join(sections, "\n"); *update {
		r.must(os.WriteFile(file, []byte(got), 0o644))
	} else if got != string(data) {
		r.Errorf("%s: got\n%s", file, got)
	}
}

func (r *rig) compare(written *process.Process, result *optimize.Result, inputs []string) string {
	before := r.run(written, inputs)
	after := r.run(result.Process, inputs)
	if before != after {
		r.Errorf("%s gave\n%s\nand now gives\n%s", written.Name, before, after)
	}
	_, explained, _ := strings.Cut(optimize.Explain(written, result).Text(), "\n\n")
	var out strings.Builder
	for line := range strings.Lines(explained + before) {
		if line != "\n" {
			out.WriteString("> " + line)
		}
	}
	return out.String()
}

// TestAnInvokeKeepsItsKey drops the one invoke that has an effect, so that the plan no longer keeps a journal.
func TestAnInvokeKeepsItsKey(t *testing.T) {
	r := newRig(t)
	r.exact = true
	steps := "steps: [{invoke: {to: api, path: echo, safe: true}}, {switch: [{when: 'false()', steps: [{invoke: {to: api, path: echo}}]}]}]"
	written := r.load(map[string]string{"p": steps})["p"]
	result := optimize.Rules(written, optimize.Options{})
	if process.Journals(result.Process.Steps) {
		t.Fatal("the invoke has not been dropped")
	}
	r.compare(written, result, []string{"<m/>"})
}

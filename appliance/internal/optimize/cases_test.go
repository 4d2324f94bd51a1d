package optimize_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/appliance/internal/optimize"
	"github.com/sluice/sluice/appliance/internal/process"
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

func (r *rig) check(file string, rewrite func(*process.Process, []string) *optimize.Result) {
	data, err := os.ReadFile(file)
	r.must(err)
	var names []string
	texts, inputs := map[string]string{}, map[string][]string{}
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
	before, after := r.run(written, inputs), r.run(result.Process, inputs)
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

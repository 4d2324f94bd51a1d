package xslt_test

import (
	"encoding/xml"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/sandbox"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/eval"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/xslttest"
)

var (
	agreeSeed   = flag.Uint64("agree.seed", 1, "the first seed of TestBackEndsAgree")
	agreeRounds = flag.Uint64("agree.rounds", 12, "how many seeds TestBackEndsAgree tries")
)

// grammar makes random documents and expressions. A capital letter after a
// backslash stands for a part: Nodes, steP, Test, Q for a predicate, Any, Boolean,
// Digits (a number) or String.
type grammar struct{ *rand.Rand }

var (
	leaves = map[byte][]string{
		'N': {"*", "//a", "//b", ".", "//@*", "//text()", "/*/*", "//*", "//none", "//@x"},
		'P': {"a", "b", "*", "@x", "..", "text()"},
		'T': {"a", "b", "*", "node()", "text()", "comment()", "x", "p:*", "p:a"},
		'Q': {"1", "2", "last()", "@x", "position() > 1", "position() <= 2"},
		'A': {".", "1", "'a'", "true()"},
		'B': {"true()", "false()"},
		'D': {"0", "1", "2", "-1", "2.5", "0.1", "(0 div 0)", "(1 div 0)", "1000000000000000000000", "position()", "last()"},
		'S': {"''", "'a'", "'1'", "' 2 '", "'ö€'", "'a b  c'", "'abcdefghij'"},
	}
	branches = map[byte][]string{
		'N': {`\N/\P`, `\N/\P`, `\N//\P`, `.//@\T[\Q]`, `(\N | \N)`, `(\N)[\Q]`, `\P`, `(@* | node())`, `(\N except \N)`},
		'P': {
			`\T[\Q]`, `\T[\Q][\Q]`, `@\T`, `self::\T`, `parent::\T`, `descendant::\T[\Q]`, `descendant-or-self::\T`, `ancestor::\T`,
			`ancestor-or-self::\T[\Q]`, `following::\T`, `following-sibling::\T[\Q]`, `preceding::\T[\Q]`, `preceding-sibling::\T`,
		},
		'Q': {`\A`, `\B`, `\D`, `position() < \D`, `position() = \D`, `position() >= \D`},
		'A': {`\N`, `\B`, `\D`, `\S`, `(if (\B) then \A else \A)`},
		'B': {
			`(\A = \A)`, `(\A != \A)`, `(\A < \A)`, `(\A >= \A)`, `(\N = \S)`, `(\A and \A)`, `(\A or \A)`, `not(\A)`, `boolean(\A)`,
			`contains(\S, \S)`, `starts-with(\S, \S)`, `(some $v in \N satisfies $v = \A)`,
		},
		'D': {
			`(\A + \A)`, `(\A - \A)`, `(\A * \A)`, `(\A div \A)`, `(\A mod \A)`, `(- \A)`, `count(\N)`, `sum(\N)`, `number(\A)`,
			`string-length(\S)`, `floor(\D)`, `ceiling(\D)`, `round(\D)`,
		},
		'S': {
			`string(\A)`, `string(\N)`, `concat(\A, \A, \S)`, `substring(\S, \D)`, `substring(\S, \D, \D)`, `substring-before(\S, \S)`,
			`substring-after(\S, \S)`, `normalize-space(\S)`, `translate(\S, \S, \S)`, `name(\N)`, `local-name(\N)`, `namespace-uri(\N)`,
			`string-join(\N ! name(), ',')`,
		},
	}
)

func (g grammar) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g grammar) expand(form string, depth int) string {
	before, after, found := strings.Cut(form, `\`)
	if !found {
		return form
	}
	choices := leaves[after[0]]
	if more := branches[after[0]]; more != nil && g.IntN(4) < depth {
		choices = more
	}
	return before + g.expand(g.pick(choices...), depth-1) + g.expand(after[1:], depth)
}

func (g grammar) element(depth int) string {
	text := func() string {
		return g.pick("1", "2", " 2 ", "-0.5", "a", "ö€", "a b  c", "1e3", ".5", "12345678901234567", "abcdefghijö")
	}
	name := g.pick("a", "a", "b", "p:a")
	out := "<" + name + ` xmlns:p="urn:p"`
	for _, attribute := range []string{"x", "p:a"}[:g.IntN(3)] {
		out += fmt.Sprintf(" %s=%q", attribute, text())
	}
	out += ">"
	for range g.IntN(2 + depth) {
		if depth > 0 && g.IntN(3) > 0 {
			out += g.element(depth - 1)
		} else {
			out += g.pick(text(), text(), "<!--1-->")
		}
	}
	return out + "</" + name + ">"
}

type rootHost struct{ d *doc.Doc }

func (h rootHost) Context() (eval.Item, error) { return eval.Node(h.d, 0), nil }

func (rootHost) Variable(int) ([]eval.Item, error) { return nil, nil }

// evaluate is the Go back end's answer.
func evaluate(t *testing.T, source string, d *doc.Doc) string {
	t.Helper()
	checked, err := xpath.Check(source, &xpath.Env{Namespace: func(string) (string, bool) { return "urn:p", true }})
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	program, err := eval.Compile(checked, nil)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	s, err := (&eval.Machine{Host: rootHost{d}}).String(program)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return s
}

func TestBackEndsAgree(t *testing.T) {
	const expressions, documents = 60, 8
	engine := xslttest.Engine(t, sandbox.Options{})
	for seed := *agreeSeed; seed < *agreeSeed+*agreeRounds; seed++ {
		g := grammar{rand.New(rand.NewPCG(seed, 0))}
		var sources []string
		var body strings.Builder
		for range expressions {
			source := g.expand(g.pick(`\A`, `\S`, `\D`, `\B`, `string-join(\N ! concat(name(), '=', .), ',')`), 5)
			sources = append(sources, source)
			body.WriteString(`<xsl:value-of select="`)
			_ = xml.EscapeText(&body, []byte(source))
			body.WriteString(`"/>|`)
		}
		style := xslttest.Wrap("1.0", `<xsl:output method="text"/><xsl:template match="/" xmlns:p="urn:p">`+body.String()+"</xsl:template>")
		s, err := load(t, engine, "style.xsl", xslttest.InMemory(map[string]string{"style.xsl": style}))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for range documents {
			input := []byte(g.element(3))
			out, err := transform(t, s, nil, input)
			d, _ := doc.Parse(input, doc.Options{})
			got := strings.Split(string(out), "|")
			if err != nil || len(got) != expressions+1 {
				t.Fatalf("seed %d: %d results, error %v", seed, len(got)-1, err)
			}
			for i, source := range sources {
				if want := evaluate(t, source, d); got[i] != want {
					t.Fatalf("seed %d: %s on %s\nwasm: %q\nGo:   %q", seed, source, input, got[i], want)
				}
			}
		}
		s.Close()
	}
}

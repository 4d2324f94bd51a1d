package optimize_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/mapping/xslt/xslttest"
)

// generator writes random processes and messages. It draws on few names and
// values, so that steps often meet, and repeats itself as a careless author does.
type generator struct{ *rand.Rand }

// where limits the steps that may be written at a place.
type where struct {
	depth int
	// writes are the variables that may be set; lanes get different ones.
	writes []string
	// calls are the subprocesses that may be called.
	calls                        []string
	inLane, inLoop, fault, later bool
}

var variables = []string{"msg", "a", "b", "c", "d"}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) several(least, most int, separator string, one func() string) string {
	all := make([]string, least+g.IntN(most-least+1))
	for i := range all {
		all[i] = one()
	}
	return strings.Join(all, separator)
}

func (g generator) message() string {
	switch g.IntN(12) {
	case 0:
		return g.pick("<m><x>1", "{", "words", "")
	case 3:
		return xslttest.Chains{Rand: g.Rand}.Input()
	case 1, 2:
		values := func() string { return g.pick("1", "2", `"a"`, "false", "null", "[1,2]", "[3]", "[]", `"\u0001"`) }
		return fmt.Sprintf(`{"m":{"x":%s,"y":%s}}`, values(), values())
	}
	element := func(name string, values ...string) string {
		n := []int{0, 1, 1, 1, 1, 2}[g.IntN(6)]
		return g.several(n, n, "", func() string { return "<" + name + ">" + g.pick(values...) + "</" + name + ">" })
	}
	return "<m>" + element("x", "1", "1", "2", "3", "2.5", "01", "NaN", "word",
		"") + element("y", "a", "a", "b", "1", "") + g.filler() + "</m>"
}

func (g generator) variable() string {
	if g.oneIn(2) {
		return "msg"
	}
	return g.pick(variables...)
}

func (g generator) operand() string {
	if g.oneIn(5) {
		return g.pick("$"+g.variable()+"/m/x", "$"+g.variable(), "count(/m/x)", "$settings/s", "/m/x[1]", g.pick(farOperands...))
	}
	return g.pick("/m/x", "/m/x", "/m/y", "number(/m/x)", "string(/m/y)")
}

func (g generator) comparison(operand string) string {
	op := g.pick("=", "=", "=", "!=", "<", "<=", ">", ">=")
	literal := g.pick("1", "2", "3", "'a'", "'b'", "'1'", "''", "number('NaN')")
	if g.oneIn(6) {
		return literal + " " + op + " " + operand
	}
	return operand + " " + op + " " + literal
}

func (g generator) condition(operand string) string {
	switch g.IntN(14) {
	case 0:
		return g.pick("true()", "false()", "xs:integer(/m/x) = 1")
	case 1:
		return g.pick(operand, "exists("+operand+")")
	case 2:
		return "not(" + g.condition(operand) + ")"
	case 3, 4:
		return "(" + g.condition(operand) + g.pick(" and ", " or ") + g.condition(operand) + ")"
	case 5:
		operand = g.operand()
	}
	return g.comparison(operand)
}

func (g generator) value(w where) string {
	switch {
	case g.oneIn(6):
		return g.pick(`{json: '{"m":{"x":2}}'}`, `{xml: "<m><x>3</x></m>"}`, `{text: "<m/>"}`, "{text: word}")
	case w.fault && g.oneIn(2):
		return `"concat($fault/name, $fault/step, $fault/detail)"`
	case w.inLoop && g.oneIn(3):
		return "$item"
	}
	v := "$" + g.variable()
	return `"` + g.pick("1", "true()", v, v, v+" + 1", v+"/m", "/m", "sum(/m/x)", "xs:integer(/m/x)", "/m/x and "+v+"/m", g.operand(),
		g.operand()) + `"`
}

func (g generator) steps(w where) string {
	w.depth++
	return "[" + g.several(0, max(2, 6-2*w.depth), ", ", func() string { return g.step(w) }) + "]"
}

// flow names a step's input, mostly one that holds a message.
func (g generator) flow() string {
	if g.oneIn(3) {
		return ", in: " + g.variable()
	}
	return ""
}

func (g generator) step(w where) string {
	kind := g.IntN(26)
	if kind >= 17 && w.depth < 4 {
		return g.compound(w)
	}
	if kind%17 < 9 && len(w.writes) > 0 {
		return g.writing(w)
	}
	switch g.IntN(14) {
	case 0, 1, 2, 3:
		return "{validate: " + g.pick("schemas/m.xsd", "schemas/m.xsd", "{}") + g.flow() + "}"
	case 4:
		return g.pick("{signal: no}", "stop", "{log: 'x {/m/x}'}", "{delay: {for: /m/x}}")
	case 5:
		return `{filter: "` + g.condition(g.operand()) + `"}`
	case 6:
		if w.later {
			break
		}
		return "{reply: " + g.pick("{}", "{}", "{format: json}") + g.flow() + "}"
	}
	if w.depth < 3 && g.oneIn(4) {
		return strings.TrimSuffix(g.send(), "}") + ", then: " + g.deferred(w) + "}"
	}
	return g.send()
}

// deferred writes steps that run later, on stored variables.
func (g generator) deferred(w where) string {
	w.later = true
	w.inLane = true
	return strings.Replace(g.steps(w), "[", "["+g.send()+", ", 1)
}

func (g generator) send() string {
	topic := g.pick("", "", "{$"+g.variable()+"}")
	return fmt.Sprintf(`{send: {to: mq, topic: "t%d%s"%s}%s}`, g.IntN(100), topic, g.pick("", "", "", ", format: json"), g.flow())
}

func (g generator) translate() string {
	switch g.IntN(11) {
	case 8, 9, 10:
		return g.fittable()
	case 0:
		return "translate: xslt/valid.xsl, trusted: true"
	case 1:
		return `translate: xslt/bump.xsl, params: {by: "` + g.operand() + `"}`
	}
	return "translate: xslt/" + g.pick("bump", "bump", "valid", "indent", "texts", "words", "picky", "named") + ".xsl"
}

func (g generator) writing(w where) string {
	as := g.pick(w.writes...)
	switch kind := g.IntN(12); {
	case kind < 3:
		return "{" + g.translate() + g.flow() + ", as: " + as + "}"
	case kind == 3:
		undo := g.pick("", ", compensate: ["+g.send()+"]")
		if w.depth < 3 && g.oneIn(4) {
			undo = ", compensate: " + g.deferred(w)
		}
		path := g.pick("echo", "echo", "echo", "echo, safe: true", "reject", "down")
		return "{invoke: {to: api, path: " + path + "}" + g.flow() + ", as: " + as + undo + "}"
	case kind < 6 && len(w.calls) > 0:
		return "{call: " + g.pick(w.calls...) + g.flow() + ", as: " + as + "}"
	case kind == 6 && !w.inLane && g.oneIn(2):
		return `{assign: {$state/n: "sum($state/n) + 1", $` + as + `: ` + g.value(w) + `}}`
	}
	if g.oneIn(4) {
		return g.form(w)
	}
	target := ""
	return "{assign: [" + g.several(1, 3, ", ", func() string {
		if target == "" || g.oneIn(2) {
			as = g.pick(w.writes...)
			target = "$" + as + g.pick("", "", "", "", "/m/x", "/m/x", "/m/y", "/m/x[]", "/m/x[2]", "/m/@from")
		}
		return `{"` + target + `": ` + g.value(w) + "}"
	}) + "]" + g.pick("", "", "", g.flow()) + "}"
}

// form fills in a message whose parts are mostly constant, and often sends it.
func (g generator) form(w where) string {
	own := fmt.Sprint("n", g.Uint32())
	as := g.pick(own, own, g.pick(w.writes...))
	self := "/m"
	parts := g.several(2, 6, ", ", func() string {
		path := g.pick("/m/x", "/m/y", "/m/z", "/m/k", "/m/p/q", "/m/p/r", "/m/p", "/m/@from", "/m/x[]", "/o", "/m/item")
		value := g.pick("1", "true()", "{text: word}", "$settings/s", `{json: "[1,2]"}`, `"()"`)
		if g.oneIn(3) {
			value = g.pick(g.value(w), "/m/x", "/m/none", self)
		}
		self = "$" + as + "/m/x"
		return `{"$` + as + path + `": ` + value + "}"
	})
	step := "{assign: [" + g.pick("", "", "", "{$"+as+`: {json: '{"m":{"y":[2]}}'}}, `) + parts + "]}"
	again := g.pick("", "", ", {assign: {$"+as+"/m/x: /m/y}}")
	return step + again + ", {send: {to: mq, topic: form" + g.pick("", ", format: json") + "}, in: " + as + "}"
}

func (g generator) compound(w where) string {
	switch g.IntN(12) {
	case 0:
		return g.table()
	case 1, 2, 3:
		operand := g.operand()
		paths := g.several(1, 4, ", ", func() string {
			return `{when: "` + g.condition(operand) + `", steps: ` + g.pick(g.steps(w), "["+g.send()+"]") + "}"
		})
		return "{switch: [" + paths + g.pick("", ", {otherwise: "+g.steps(w)+"}") + "]}"
	case 4, 5, 6:
		return g.fork(w)
	case 7:
		items := "/m/*"
		if w.inLoop { // a message may double in each round
			items += "[position() < 3]"
		}
		w.inLoop = true
		return `{foreach: {select: "` + items + `", ` + g.pick("", "index: i, ") + "steps: " + g.steps(w) + "}}"
	case 8:
		return "{while: {" + g.pick("when", "until") + `: "` + g.condition(g.operand()) + `", max: 2, steps: ` + g.steps(w) + "}}"
	case 9:
		if !w.inLane && !w.inLoop && g.oneIn(3) {
			// A batch has no variable but its own.
			batch := g.several(0, 3, "", func() string {
				return g.pick("{assign: {$k: count(//x)}}", "{validate: {}}",
					"{assign: {$k/p: 1, $k/q: 2}}, {reply: {format: json}, in: k}", "{translate: xslt/texts.xsl}") + ", "
			})
			verb := g.pick("aggregate: {count: 2", "aggregate: {count: 2", "aggregate: {window: 2s",
				"aggregate: {window: 2s, grace: 1s, time_unit: s, time: count(/m/x)", "silence: {after: 1s", "silence: {after: 500ms")
			steps := "steps: [" + batch + "{send: {to: mq, topic: batch, format: json}}]"
			return "{" + verb + ", " + g.pick("", "key: /m/y, ") + steps + "}" + g.flow() + "}"
		}
		options := ", fail: " + g.pick("all", "part") + g.pick("", "", ", duplicates: {key: '/*'}")
		return "{split: {select: " + g.pick("/m", "/m/*", "/m/x", "/other/x") + options + ", steps: " + g.steps(w) + "}}"
	}
	body := g.steps(w)
	if g.oneIn(3) {
		body = "[{invoke: {to: api, path: echo}, as: " + g.pick(
			append(slices.Clip(w.writes), fmt.Sprint("v", g.Uint32()))...) + "}, " + body[1:]
	}
	w.fault = true
	return "{scope: {steps: " + body + g.pick("", ", rollback: false") + g.pick("", "", ", compensate: ["+g.send()+"]") +
		", catch: [{" + g.pick("", "", "signal: invalid, ") + "steps: " + g.steps(w) + "}]}}"
}

// table is a switch that mostly compares one operand with different values.
func (g generator) table() string {
	operand := g.operand()
	literals := strings.Fields(g.pick("1 2 3 2.5 4 5", "'a' 'b' '1' '2' '' 'word'"))
	var paths []string
	for _, i := range g.Perm(len(literals)) {
		when := operand + " = " + literals[i]
		if g.oneIn(8) {
			when = g.pick(g.comparison(operand), when+" and "+g.comparison(g.operand()), "not("+operand+" != "+literals[i]+")")
		}
		paths = append(paths, `{when: "`+when+`", steps: [`+g.send()+"]}")
	}
	return "{switch: [" + strings.Join(paths, ", ") + g.pick("", ", {otherwise: ["+g.send()+"]}") + "]}"
}

// fork mostly begins its lanes alike.
func (g generator) fork(w where) string {
	lanes := make([]string, 2+g.IntN(2))
	free := slices.Clone(w.writes)
	g.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	first := g.pick("{"+g.translate()+g.flow()+", as: OWN}", "{"+g.translate()+", as: OWN}", "{assign: {$OWN: "+g.value(w)+"}}",
		"{invoke: {to: api, path: echo}, as: OWN}")
	second := g.pick("", "{validate: schemas/m.xsd, in: OWN}, ", "{"+g.translate()+", in: OWN, as: OWN}, ")
	for i := range lanes {
		lane := w
		lane.inLane = true
		lane.writes = free[len(free)*i/len(lanes) : len(free)*(i+1)/len(lanes)]
		steps := g.steps(lane)
		if len(lane.writes) > 0 && !g.oneIn(4) {
			steps = "[" + strings.ReplaceAll(first+", "+g.pick(second, second, "")+g.pick("", "{send: {to: mq, topic: own}, in: OWN}, "),
				"OWN", lane.writes[0]) + steps[1:]
		}
		lanes[i] = "{steps: " + steps + "}"
	}
	return "{fork: [" + strings.Join(lanes, ", ") + "]}"
}

// outer splits a list of steps at the commas between them.
func outer(steps string) (list []string) {
	depth, from := 0, 0
	for i, c := range steps {
		switch {
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == ',' && depth == 0:
			list = append(list, steps[from:i])
			from = i + 2
		}
	}
	return append(list, steps[from:])
}

// process puts each outer step on a line of its own, so that a fault's place counts.
func (g generator) process(calls []string, called bool) string {
	w := where{writes: variables, calls: calls, inLane: called}
	text := fmt.Sprintf("settings: {s: %d}\nvariables: {a: , b: , c: , d: }\nsteps:\n", g.IntN(3))
	if !called && g.oneIn(20) {
		text += g.streamable()
	} else if g.oneIn(2) {
		text += "  - {assign: {$a: $msg, $b/m/x: 1}}\n"
	}
	if g.oneIn(4) {
		text += g.chain()
	}
	if g.oneIn(4) {
		text += g.fusable(w)
	}
	if g.oneIn(12) {
		text += g.lookups()
	}
	if g.oneIn(6) {
		text += "  - " + g.table() + "\n"
	}
	text += g.several(1, 5, "", func() string { return "  - " + strings.Join(outer(g.step(w)), "\n  - ") + "\n" })
	if called {
		return text + g.pick("", "  - {reply: {}"+g.flow()+"}\n")
	}
	text += "  - " + g.send() + "\n"
	if g.oneIn(6) && !strings.Contains(text, "reply") {
		text += "receive: {from: mq, topic: in, unpack: true}\n"
	}
	text = strings.ReplaceAll(text, "[{", "[\n      {")
	return text + g.pick("", `on_error: [{assign: {$e: /m/x}}, {send: {to: mq, topic: "{$fault/step}"}}]`)
}

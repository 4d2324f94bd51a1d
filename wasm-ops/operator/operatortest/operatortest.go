// Package operatortest runs an operator natively, so that go test, the debugger
// and the fuzzer work on it. The sandbox's limits do not apply here.
package operatortest

import (
	"bytes"

	"github.com/sluice/sluice/wasm-ops/operator"
)

// Result is what the appliance would get from one call.
type Result struct {
	Output []byte          // nil after a fault
	Fault  *operator.Fault // nil after success
	Log    []Line
}

// Line is one line of the log.
type Line struct {
	Level operator.Level
	Text  string
}

// Run calls f with a copy of input, and with params, which may be nil.
func Run(f operator.Func, input []byte, params map[string]string) Result {
	h := &host{params: params}
	output, err := f(&operator.Call{Input: bytes.Clone(input), Host: h})
	if err != nil {
		output = nil
	}
	return Result{Output: output, Fault: operator.FaultOf(err), Log: h.lines}
}

type host struct {
	params map[string]string
	lines  []Line
}

func (h *host) Param(name string) (string, bool) {
	value, ok := h.params[name]
	return value, ok
}

func (h *host) Log(level operator.Level, text string) { h.lines = append(h.lines, Line{level, text}) }

// Package deterministic is imported for its effect: the promise that a module's
// result depends on its input and parameters alone. The optimizer may then run
// it once where a process asks for the same translation twice.
//
//	import _ "github.com/sluice/sluice/wasm-ops/operator/deterministic"
//
// It works in an operator and in a plain WASI command.
package deterministic

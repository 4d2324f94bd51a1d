// Command xml-to-idoc is the operator that turns IDoc XML into flat-file IDocs.
package main

import (
	"github.com/sluice/sluice/wasm-ops/internal/idoc"
	"github.com/sluice/sluice/wasm-ops/operator"
	_ "github.com/sluice/sluice/wasm-ops/operator/deterministic"
)

func init() { operator.Register(idoc.FromXML) } //nolint:gochecknoinits // a module's main is never run

func main() {}

// Command idoc-to-xml is the operator that turns flat-file IDocs into IDoc XML.
package main

import (
	"github.com/sluice/sluice/wasm-ops/internal/idoc"
	"github.com/sluice/sluice/wasm-ops/operator"
	_ "github.com/sluice/sluice/wasm-ops/operator/deterministic"
)

func init() { operator.Register(idoc.ToXML) } //nolint:gochecknoinits // a module's main is never run

func main() {}

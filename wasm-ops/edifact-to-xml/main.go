// Command edifact-to-xml is the operator that turns UN/EDIFACT into XML.
package main

import (
	"github.com/sluice/sluice/wasm-ops/internal/edifact"
	"github.com/sluice/sluice/wasm-ops/operator"
	_ "github.com/sluice/sluice/wasm-ops/operator/deterministic"
)

func init() { operator.Register(edifact.ToXML) } //nolint:gochecknoinits // a module's main is never run

func main() {}

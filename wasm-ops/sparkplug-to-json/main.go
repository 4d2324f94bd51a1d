// Command sparkplug-to-json is the operator that turns a Sparkplug B payload into JSON.
package main

import (
	"github.com/sluice/sluice/wasm-ops/internal/sparkplug"
	"github.com/sluice/sluice/wasm-ops/operator"
	_ "github.com/sluice/sluice/wasm-ops/operator/deterministic"
)

func init() { operator.Register(sparkplug.ToJSON) } //nolint:gochecknoinits // a module's main is never run

func main() {}

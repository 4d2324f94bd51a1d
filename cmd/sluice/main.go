// Sluice is an edge integration appliance.
package main

import (
	"os"

	"github.com/sluice/sluice/appliance/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

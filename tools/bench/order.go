package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/sluice/sluice/tools/internal/measure"
)

const (
	orderNumber = 4500017311 // the reference order's
	tryFiles    = 3000
)

func (b *bench) order() error {
	fmt.Println("The order: read, translate and write, CPU time per message")
	ours, allocations, err := b.benchmark("^BenchmarkOrder$")
	if err != nil {
		return err
	}
	theirs, err := b.libxslt(b.scratch, styleFile, orderFile)
	if err != nil {
		return err
	}
	d, err := b.inTurns(ours, theirs)
	if err != nil {
		return err
	}
	fmt.Printf("  sluice    %8.1f µs  (%s)\n  xsltproc  %8.1f µs\n  %s times libxslt\n",
		d.ourMicros(), allocations, d.theirMicros(), d.lead())
	return nil
}

func (b *bench) validate() error {
	fmt.Println("The order: read and validate, CPU time per file")
	ours, err := b.repeated(b.scratch, orderFile, b.sluice, "try", ".", "validate")
	if err != nil {
		return err
	}
	theirs, err := b.repeated(b.scratch, orderFile, "xmllint", "--nonet", "--noout", "--quiet", "--schema", schemaFile)
	if err != nil {
		return err
	}
	d, err := b.inTurns(ours, theirs)
	if err != nil {
		return err
	}
	fmt.Printf("  sluice    %8.1f µs\n  xmllint   %8.1f µs\n  %s times libxml2\n", d.ourMicros(), d.theirMicros(), d.lead())
	return nil
}

// renumbered gives the reference order, or its result, as the i-th of a series.
func renumbered(document []byte, i int64) []byte {
	return bytes.ReplaceAll(document, []byte(strconv.FormatInt(orderNumber, 10)), []byte(strconv.FormatInt(orderNumber+i, 10)))
}

func (b *bench) try() error {
	fmt.Printf("%d orders in files: CPU time of one command, start-up included\n", tryFiles)
	order, err := os.ReadFile(b.path(orderFile))
	if err != nil {
		return err
	}
	names := make([]string, tryFiles)
	for i := range names {
		names[i] = fmt.Sprintf("%04d.xml", i)
		if err := os.WriteFile(b.path(names[i]), renumbered(order, int64(i)), 0o600); err != nil {
			return err
		}
	}
	sluice := func() *exec.Cmd { return b.command(b.sluice, append([]string{"try", ".", "translate"}, names...)...) }
	first, err := b.checkedTry(sluice())
	if err != nil {
		return err
	}
	xsltproc := func() *exec.Cmd { return b.command("xsltproc", append([]string{styleFile}, names...)...) }
	d, err := b.inTurns(cpuOf(sluice), cpuOf(xsltproc))
	if err != nil {
		return err
	}
	fmt.Printf("  sluice try %7.0f ms  (the first run: %.0f ms)\n  xsltproc   %7.0f ms\n  %s times xsltproc\n",
		d.ourMicros()/1000, measure.Millis(first.CPU), d.theirMicros()/1000, d.lead())
	return nil
}

// checkedTry runs sluice try, and fails unless every order came out right.
func (b *bench) checkedTry(cmd *exec.Cmd) (measure.Cost, error) {
	expected, err := os.ReadFile(b.path(expectedFile))
	if err != nil {
		return measure.Cost{}, err
	}
	var out bytes.Buffer
	cmd.Stdout = &out
	cost, err := measure.Run(cmd)
	lines := json.NewDecoder(&out)
	for i := int64(0); i < tryFiles && err == nil; i++ {
		var send struct{ Body string }
		if lines.Decode(&send) != nil || send.Body != string(renumbered(expected, i)) {
			err = fmt.Errorf("order %d came out as %q", i, send.Body)
		}
	}
	return cost, err
}

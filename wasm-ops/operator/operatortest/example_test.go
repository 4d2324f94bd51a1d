package operatortest_test

import (
	"bytes"
	"fmt"

	"github.com/sluice/sluice/wasm-ops/operator"
	"github.com/sluice/sluice/wasm-ops/operator/operatortest"
)

func shout(c *operator.Call) ([]byte, error) {
	if len(c.Input) == 0 {
		return nil, fmt.Errorf("shouting: %w", operator.Faultf(operator.Invalid, "nothing to say"))
	}
	c.Logf(operator.Debug, "%d bytes", len(c.Input))
	return append(bytes.ToUpper(c.Input), c.Param("end", "!")...), nil
}

func ExampleRun() {
	r := operatortest.Run(shout, []byte("hello"), map[string]string{"end": "?"})
	fmt.Println(string(r.Output), r.Log[0].Text)

	r = operatortest.Run(shout, nil, nil)
	fmt.Println(r.Fault.Name, "-", r.Fault.Detail)
	// Output:
	// HELLO? 5 bytes
	// invalid - shouting: nothing to say
}

package doc

import "testing"

func TestRestatedRowsReadTheSame(t *testing.T) {
	for _, c := range []struct {
		format         Format
		options, input string
	}{
		{CSV, `separator: ";", decimal: ","`, "id;qty\nB;2,125\n"},
		{CSV, `decimal: ","`, "id;qty\nB;2,125\n"},
		{CSV, `separator: tab`, "id\tname\nB\ta, b\n"},
		{CSV, `types: {qty: decimal_comma}`, "id;qty\nB;2,125\n"},
		{CSV, `decimal: ",", types: {version: text, rate: decimal_point}`, "version;rate;qty\n1.10;2.125;2,125\n"},
		{CSV, `columns: [id, qty]`, "B;2\n"},
		{CSV, `columns: [id, qty], header_line: 2`, "Stock\nB;2\n"},
		{CSV, `header_line: 3`, "Stock\nof today\nid;qty\nB;2\n"},
		{CSV, `skip_first: 1, skip_last: 2`, "id;qty\n;kg\nB;2\nsum;2\nend\n"},
		{CSV, `skip_last: 1, types: {qty: number}`, "id;qty\nB;2\nsum;2\n"},
		{CSV, `verbatim: true, decimal: ",", separator: ";"`, "id;qty\n=B ;2.5\n"},
		{Fixed, `columns: {id: 3, qty: {width: 6, decimals: 2, sign: trailing}}, skip_first: 2`, "Stock\n\nB  01250-\n"},
	} {
		own, err := ownOptions(c.format, c.options)
		if err != nil {
			t.Fatal(err)
		}
		first, err := Parse([]byte(c.input), Options{Format: c.format, Own: own})
		if err != nil || first.FirstElement(0) == 0 {
			t.Fatalf("%s: the input has no row, or the error %v", c.options, err)
		}
		restated, err := own.Restate(first)
		if err != nil {
			t.Fatalf("%s: %v", c.options, err)
		}
		second, err := Parse(restated, Options{Format: c.format, Own: own})
		if err != nil {
			t.Errorf("%s: %q: %v", c.options, restated, err)
		} else if dump(second) != dump(first) {
			t.Errorf("%s: %q reads as %s, want %s", c.options, restated, dump(second), dump(first))
		}
	}
}

package edifact

import (
	"encoding/xml"
	"strings"
	"testing"

	"github.com/sluice/sluice/wasm-ops/internal/text"
	"github.com/sluice/sluice/wasm-ops/operator/operatortest"
)

const (
	order = "UNB+UNOC:3+S+R+260312:1015+77'UNH+1+ORDERS:D:96A:UN'NAD+BY+42::9++Müller ?+ S?'hne ??<2*3'UNT+3+1'UNZ+1+77'"

	orderXML = `<interchange decimal="."><UNB><e1><c1>UNOC</c1><c2>3</c2></e1><e2><c1>S</c1></e2><e3><c1>R</c1></e3>` +
		`<e4><c1>260312</c1><c2>1015</c2></e4><e5><c1>77</c1></e5></UNB>` +
		`<message type="ORDERS" version="D" release="96A"><UNH><e1><c1>1</c1></e1><e2><c1>ORDERS</c1><c2>D</c2><c3>96A</c3><c4>UN</c4></e2></UNH>` +
		`<NAD><e1><c1>BY</c1></e1><e2><c1>42</c1><c3>9</c3></e2><e4><c1>Müller + S'hne ?&lt;2*3</c1></e4></NAD>` +
		`<UNT><e1><c1>3</c1></e1><e2><c1>1</c1></e2></UNT></message><UNZ><e1><c1>1</c1></e1><e2><c1>77</c1></e2></UNZ></interchange>`
)

func run(input string) string {
	r := operatortest.Run(ToXML, []byte(input), nil)
	if r.Fault != nil {
		return r.Fault.Name + ": " + r.Fault.Detail
	}
	return strings.TrimSuffix(strings.TrimPrefix(string(r.Output), text.Declaration+"<edifact>"), "</edifact>\n")
}

func changed(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(order) }

func TestFilesAsTheyAreSaved(t *testing.T) {
	own := func(component, element, terminator string) string {
		return changed("?+", "+", "?'", "'", "??", "?", ":", component, "+", element, "'", terminator)
	}
	for name, file := range map[string]string{
		"plain":           order,
		"advice":          "UNA:+.? '" + order,
		"Latin-1":         changed("ü", "\xfc"),
		"a line each":     "\ufeffUNA:+.? '\r\n" + changed("?'", "?'", "'", "'\r\n") + "\x1a",
		"wrapped":         changed("NAD", "NA\nD", "?+", "?\r\n+", "260312", "260\n312"),
		"own separators":  "UNA|^.! ~" + own("|", "^", "~"),
		"line terminator": "UNA|^.  \n" + own("|", "^", "\n"),
		"level B":         own("\x1f", "\x1d", "\x1c"),
	} {
		if got := run(file); got != orderXML {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestParts(t *testing.T) {
	for file, want := range map[string]string{
		"UNA|^.! ~UNH^1~UNT^2^1~" + order:       "</message>" + orderXML,
		"UNA:+,? '" + order:                     `<interchange decimal=",">`,
		changed("UNOC", "UNOE", "ü", "\xb6"):    "MЖller",
		changed("UNOC:3", "UNOC:4"):             "&lt;2</c1></e4><e4><c1>3</c1></e4>",
		changed("C:3", "C:4", "+BY", "+*A**:B"): "<NAD><e1/><e1><c1>A</c1></e1><e1></e1><e1><c2>B</c2></e1><e2>",
		changed("NAD", "NAD:1"):                 "<NAD><e0><c2>1</c2></e0><e1>",
		changed("UNH", "UNG+ORDERS+S+R+1:1+5'UNH", "UNZ", "UNH+2'UNT+2+2'UNE+2+5'UNZ"): "</UNE></group><UNZ>",
	} {
		if got := run(file); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s in it", file, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for file, want := range map[string]string{
		"\r\n":                               "the file is empty",
		"<order/>":                           `line 1, segment 1: "<order/>" does not end with`,
		"UNA:+":                              "line 1, segment 1: UNA is cut short",
		"UNA::.? '" + order:                  "line 1, segment 1: UNA must give six different",
		changed("UNZ+1+77'", ""):             "the file ends before the UNZ of interchange 77",
		changed("UNT+3", "\n\nUNT+4"):        `line 3, segment 4: UNT counts "4", but the message has 3`,
		changed("UNZ+1+77", "UNZ+1+78"):      `line 1, segment 5: UNZ has the reference "78", but UNB has "77"`,
		changed("UNT+3+1'", ""):              "line 1, segment 4: expected UNT, found UNZ",
		changed("UNZ", "NAD'UNZ"):            "line 1, segment 5: NAD stands outside any message",
		changed("?'", "'"):                   `line 1, segment 4: "hne ?<2*3" is no segment tag`,
		changed("UNOC", "UNOA", "ü", "\xfc"): "line 1, segment 3: NAD has",
		changed("ü", "\x02"):                 "line 1, segment 3: NAD: XML cannot hold the character U+0002",
	} {
		if got := run(file); !strings.HasPrefix(got, "malformed: "+want) {
			t.Errorf("%q: got %s, want %s", file, got, want)
		}
	}
	for size := range len(order) {
		if got := run(order[:size]); !strings.HasPrefix(got, "malformed: ") {
			t.Errorf("cut to %d bytes: got %s", size, got)
		}
	}
}

func FuzzToXML(f *testing.F) {
	f.Add([]byte(order))
	f.Add([]byte("UNA:+,?*'UNB+UNOC:4'UNG'UNH'A12+*\xe4'UNT+3'UNE+1'UNZ+1'"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if r := operatortest.Run(ToXML, file, nil); r.Fault == nil {
			if err := xml.Unmarshal(r.Output, &struct{}{}); err != nil {
				t.Errorf("%v in %s", err, r.Output)
			}
		}
	})
}

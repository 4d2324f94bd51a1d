package site

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTables(t *testing.T) {
	row := Object("row", "", Key("size", Int(0, 9), func(size *int) *int { return size }, "").Default("7"))
	for text, want := range map[string]string{
		"name,size\na,1\n\n\"b,c\", \n": "a=1 b,c=7 [list.csv]",
		"# a; note\nSize\tName\n2\ta\n": "a=2 [list.csv]",
		"name;size;\na;3;\n":            "a=3 [list.csv]",
		"tag,size\na,1\n":               `list.csv:1: the first line must name the columns, and one of them must be "name"`,
		"":                              `list.csv:1: the first line must name the columns`,
		"name,size,size\n":              `list.csv:1:11: two columns are named "size"`,
		"name,size\na,1\nb,x\n":         `list.csv:3:3: "size" takes a whole number from 0 to 9, not "x"`,
		"name,sise\na,1\n":              `list.csv:1:6: unknown key "sise" in row; did you mean "size"?`,
		"name,size\na,1\na,2\n":         `list.csv:3:1: the name "a" is already on line 2`,
		"name,size\n,1\n":               `list.csv:2:1: this row has no name`,
		"name,size\na,0,1\n":            `list.csv:2:1: this row has 3 cells, and the header has 2`,
		"sep=;\nTags, hall 2;\n;\nname;size\n  \na;3\n": "a=3 [list.csv]",
		"name,size\n\xd6l,1\n":                          `list.csv:2:1: this cell is not UTF-8`,
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "list.csv"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		var d Decoder
		d.UseFolder(Folder(dir))
		got := ""
		for _, e := range Table(row).Decode(&d, d.Parse("p.yaml", []byte("list.csv"))) {
			got += fmt.Sprint(e.Key, "=", e.Value, " ")
		}
		got += fmt.Sprint(d.Tables())
		if d.Err() != nil {
			got = d.Err().Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestATableMayHaveDecimalCommas(t *testing.T) {
	var d Decoder
	row := d.parseTable("list.csv", []byte("name;a;b;c;d\n1,5;0,001;-2,5;1,5%;1,500\n")).Get("1,5")
	var got []string
	for _, cell := range row.Pairs {
		got = append(got, cell.Value.Text)
	}
	if want := "0.001 -2.5 1.5% 1,500"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestFlowReadsBack(t *testing.T) {
	var d Decoder
	flow := d.Parse("p.yaml", []byte("a: [1, 'x\"y']\nb:\n  ö: \"\\t\"\nc:\n")).Flow()
	if again := d.Parse("again", []byte(flow)); again.Get("b").Get("ö").Text != "\t" || again.Get("a").Items[1].Text != `x"y` {
		t.Errorf("%s reads back as %s", flow, again.Flow())
	}
}

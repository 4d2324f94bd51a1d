//go:build !slim

package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/appliance/internal/site"
)

func TestReferenceIsCurrent(t *testing.T) {
	for _, kind := range fileKinds() {
		name := filepath.Join("../../docs/reference", kind.name+".md")
		page := fmt.Sprintf(
			"# Reference: `%s`\n\n<!-- Written by \"make reference\" from the declarations in the code. -->\n\n",
			kind.path,
		) +
			"[Sites](../site.md#how-yaml-is-read) says how durations, sizes and other values are written.\n" + site.Reference(
			kind.spec(),
		)
		if *update {
			if err := os.WriteFile(name, []byte(page), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		if old, err := os.ReadFile(name); err != nil || string(old) != page {
			t.Errorf("docs/reference/%s.md is not current; run make reference", kind.name)
		}
	}
}

// sites lists the sites that we ship.
func sites(t *testing.T) []string {
	t.Helper()
	examples, err := filepath.Glob("../../firmware-config/examples/*/" + site.ConfigFile)
	if err != nil || len(examples) == 0 {
		t.Fatal("found no examples", err)
	}
	for i := range examples {
		examples[i] = filepath.Dir(examples[i])
	}
	return slices.Concat([]string{"starter", "../../firmware-config/demo"}, examples)
}

func TestShippedSitesPassTheirTests(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for _, dir := range sites(t) {
		whole := withOperators(t, dir)
		for _, command := range []string{"check", "test"} {
			var stdout, stderr bytes.Buffer
			a := &app{stdout: &stdout, stderr: &stderr}
			code := a.execute(a.root(), []string{command, whole})
			lacksKey := bytes.Count(stderr.Bytes(), []byte(`warning: no file "edi.key"`)) // no private key is shipped
			if code != 0 || bytes.Count(stderr.Bytes(), []byte("warning")) > lacksKey {
				t.Errorf("sluice %s %s: exit %d\n%s%s", command, dir, code, &stdout, &stderr)
			}
		}
	}
}

func TestEditorsAcceptTheShippedSites(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, kind := range fileKinds() {
		text, err := site.JSONSchema(kind.spec())
		must(err)
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		must(err)
		compiler := jsonschema.NewCompiler()
		must(compiler.AddResource("schema.json", document))
		schema, err := compiler.Compile("schema.json")
		must(err)
		for _, dir := range sites(t) {
			names, err := filepath.Glob(filepath.Join(dir, kind.path))
			must(err)
			if len(names) == 0 {
				t.Errorf("%s has no %s", dir, kind.path)
			}
			for _, name := range names {
				data, err := os.ReadFile(name)
				must(err)
				var v map[string]any
				must(yaml.Unmarshal(data, &v))
				if err := schema.Validate(v); err != nil {
					t.Errorf("%s: %v", name, err)
				}
				v["mistyped"] = 1
				if schema.Validate(v) == nil {
					t.Errorf("%s passes with an unknown key", name)
				}
			}
		}
	}
}

package site

import (
	"fmt"
	"slices"
	"strings"
)

// Reference describes a file of the given type in Markdown: a section for each
// object, with a table of its keys.
func Reference(file Spec) string {
	c := newCatalog(file.describe())
	var page strings.Builder
	for _, object := range c.objects {
		fmt.Fprintf(&page, "\n## %s\n", object.name)
		if object.doc != "" {
			fmt.Fprintf(&page, "\n%s\n", object.doc)
		}
		for _, group := range object.groups() {
			fmt.Fprintf(&page, "\nIt has exactly one of %s.\n", alternatives(code(object.members(group))))
		}
		if len(object.keys) > 0 {
			page.WriteString("\n| key | takes | default | |\n|---|---|---|---|\n")
		}
		for _, k := range object.keys {
			page.WriteString(c.row(k))
		}
		if len(object.options) > 0 {
			fmt.Fprintf(&page, "\nFurther keys are those of %s.\n", c.phrases(object.options))
		}
	}
	return page.String()
}

func (c *catalog) row(k *keyInfo) string {
	takes := c.phrase(k.shape)
	fallback := ""
	if k.secret {
		takes += ", kept secret"
	}
	if k.required {
		fallback = "required"
	} else if k.fallback != nil && k.fallback.Text != "" {
		fallback = "`" + k.fallback.Text + "`"
	}
	cell := strings.NewReplacer("|", `\|`, "\n", " ").Replace
	return fmt.Sprintf("| `%s` | %s | %s | %s |\n", k.name, cell(takes), cell(fallback), cell(k.doc))
}

// phrase says what a value of shape s is.
func (c *catalog) phrase(s *shape) string {
	s = s.resolve()
	switch {
	case s.class == objectShape:
		return fmt.Sprintf("[%s](#%s)", s.name, c.slug(s))
	case s.choices != nil:
		return alternatives(code(s.choices))
	case s.label != "":
		return s.label
	case s.class == listShape:
		return "a list, each " + c.phrase(s.elem)
	case s.class == oneOrListShape:
		return c.phrase(s.elem) + ", or a list of them"
	case s.class == mapShape:
		return "names, each with " + c.phrase(s.elem)
	}
	return c.phrases(s.options)
}

func (c *catalog) phrases(shapes []*shape) string {
	words := make([]string, len(shapes))
	for i, s := range shapes {
		words[i] = c.phrase(s)
	}
	return alternatives(slices.Compact(words)) // two kinds of connection may share their keys
}

func code(words []string) []string {
	marked := make([]string, len(words))
	for i, w := range words {
		marked[i] = "`" + w + "`"
	}
	return marked
}

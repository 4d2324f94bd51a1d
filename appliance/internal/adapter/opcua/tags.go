package opcua

import (
	"context"
	"errors"

	"github.com/gopcua/opcua/ua"

	"github.com/sluice/sluice/appliance/internal/adapter/plc"
)

// tagReader reads the same tags again and again. One goroutine uses it.
type tagReader struct {
	tags []Tag

	// The tags are resolved anew for a server's other namespaces.
	namespaces *namespaces
	resolved   []int       // the tags whose namespace the server has
	operations []operation // one for each of those

	// The next read reuses these.
	readings []plc.Reading
	text     []byte
}

// readTags returns a reading for each tag.
func (l *link) readTags(ctx context.Context, tags []Tag) ([]plc.Reading, error) {
	r := tagReader{tags: tags}
	return r.read(ctx, l)
}

// read returns a reading for each tag. They last until the next call.
func (r *tagReader) read(ctx context.Context, l *link) ([]plc.Reading, error) {
	if list := l.namespaces.Load(); list != r.namespaces {
		r.resolve(list)
	}
	w := jsonWriter{ctx: ctx, link: l, text: r.text[:0]}
	pending, operations := r.resolved, r.operations
	// The first value of a structure only tells its type, and is read again.
	for range 2 {
		values, err := l.readEncoded(ctx, operations)
		if err != nil {
			return nil, err
		}
		var again []int
		var operationsAgain []operation
		for at, i := range pending {
			r.readings[i] = w.reading(i, values[at])
			if errors.Is(w.err, errNewType) {
				again = append(again, i)
				operationsAgain = append(operationsAgain, operations[at])
			}
		}
		pending, operations = again, operationsAgain
	}
	r.text = w.text
	return r.readings, nil
}

// resolve finds the tags' nodes. A tag without one keeps a reading that says why.
func (r *tagReader) resolve(list *namespaces) {
	*r = tagReader{tags: r.tags, namespaces: list, readings: make([]plc.Reading, len(r.tags))}
	for i, tag := range r.tags {
		var read operation
		node, err := list.resolve(tag.node)
		if err == nil {
			read, err = ua.Encode(attribute(node, ua.AttributeIDValue))
		}
		if err != nil {
			r.readings[i] = plc.Reading{Tag: i, Bad: err.Error()}
			continue
		}
		r.resolved = append(r.resolved, i)
		r.operations = append(r.operations, read)
	}
}

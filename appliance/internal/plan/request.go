package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/sluice/sluice/appliance/internal/doc"
	"github.com/sluice/sluice/appliance/internal/process"
)

// body writes a variable as the bytes of a send, an invoke or a reply.
type body struct {
	source
	encoding *process.Encoding
	options  doc.WriteOptions
}

// body compiles the writing of a variable; "" gives nil, which writes nothing.
func (c *compiler) body(name string, e *process.Encoding) *body {
	if name == "" {
		return nil
	}
	b := &body{c.source(name), e, e.WriteOptions()}
	b.options.Limit = c.plan.limits.output
	return b
}

func (b *body) write(f *frame) (data []byte, contentType string, fault *Fault) {
	if b == nil {
		return nil, "", nil
	}
	m, fault := b.message(f)
	if fault != nil {
		return nil, "", fault
	}
	e := b.encoding
	if m.form == asBytes && (!e.Converts() || e.Format.Text && (m.isText() || m.syntax() == doc.Detect)) {
		return m.raw, m.mediaType(), nil
	}
	if m.output != nil && !e.Reshapes() && (!e.Converts() || e.Format.Syntax == doc.XML) {
		data, fault = f.serialize(m)
		return data, m.mediaType(), fault
	}
	tree, fault := m.open(f.limits)
	if fault != nil {
		return nil, "", fault
	}
	format := e.Format.Syntax
	switch {
	case e.Format.Text:
		return f.adopt(tree.AppendStringValue(f.room(), 0)), plainText, nil
	case format == doc.Detect:
		format = tree.Format
	case format == tree.Format && !e.Reshapes() && m.isPlain(format):
		return m.raw, cmp.Or(m.contentType, mediaType(format)), nil
	}
	data, err := tree.Write(f.room(), 0, &b.options)
	if err != nil {
		if written := b.asWritten(f); written != nil {
			data, err = written.Write(f.room(), 0, &b.options)
		}
	}
	if errors.Is(err, doc.ErrNeedsRoot) {
		return nil, "", Faultf(Invalid, `$%s is not one XML element; give the step a "root:" to put around it, or "format: json"`, b.name)
	} else if err != nil {
		return nil, "", Faultf(Invalid, "cannot write $%s as %s: %v", b.name, format, err)
	}
	return f.adopt(data), mediaType(format), nil
}

const plainText = "text/plain; charset=utf-8"

func mediaType(format doc.Format) string {
	return [...]string{"", "application/xml", "application/json", "application/x-ndjson", "text/csv"}[format]
}

func (m *message) mediaType() string {
	switch {
	case m.contentType != "":
		return m.contentType
	case m.isText() && m.decoding.Charset == "":
		return plainText
	}
	return mediaType(m.syntax())
}

// decodeText returns plain text as UTF-8.
func decodeText(raw []byte, charset string) ([]byte, error) {
	if charset == "" {
		if !utf8.Valid(raw) {
			return nil, errors.New(`the text is not UTF-8; name its encoding with "encoding:"`)
		}
		return bytes.TrimPrefix(raw, []byte("\uFEFF")), nil
	}
	encoding, err := ianaindex.IANA.Encoding(charset)
	if err != nil || encoding == nil {
		return nil, errors.New("text cannot be read as " + charset)
	}
	return encoding.NewDecoder().Bytes(raw)
}

type header struct {
	name  string
	value *template
}

func (c *compiler) headers(fields []process.HeaderField) (headers []header) {
	for _, h := range fields {
		headers = append(headers, header{h.Name, c.template(h.Value)})
	}
	return headers
}

func (f *frame) render(headers []header) (Fields, *Fault) {
	if headers == nil {
		return nil, nil
	}
	fields := take(&f.fields, len(headers))
	for i, h := range headers {
		text, fault := h.value.render(f)
		if fault != nil {
			return nil, fault
		}
		fields[i] = Field{h.name, text}
	}
	return fields, nil
}

type param struct {
	name  string
	value *expr
	// ambient says that it reads only $settings and $meta.
	ambient bool
}

func (c *compiler) params(written []process.Param) (params []param) {
	for _, p := range written {
		params = append(params, param{p.Name, c.expr(p.Value), len(p.Value.Reads().Without(process.VarSettings, process.VarMeta)) == 0})
	}
	return params
}

func (f *frame) bind(params []param) ([]Param, *Fault) {
	if params == nil {
		return nil, nil
	}
	bound := make([]Param, len(params))
	for i, p := range params {
		items, fault := p.value.items(f)
		if fault != nil {
			return nil, fault
		}
		null := len(items) == 0 || items[0].Doc != nil && items[0].Doc.Nodes[items[0].Node].Flags&doc.IsNull != 0
		if bound[i] = (Param{Name: p.name, Null: null}); !null {
			f.scratch = appendItem(f.scratch[:0], &items[0])
			bound[i].Value = string(f.scratch)
		}
	}
	return bound, nil
}

// request is a compiled process.Request.
type request struct {
	fixed   Send
	target  *template
	headers []header
	params  []param
	body    *body
}

func (c *compiler) request(q *process.Request) *request {
	fixed := Send{To: q.To, Interface: q.Interface, Namespace: q.Namespace, Priority: c.plan.Process.Trigger.Priority}
	if q.Priority != nil {
		fixed.Priority = *q.Priority
	}
	for _, field := range q.Fields {
		fixed.Fields = append(fixed.Fields, Field(field))
	}
	return &request{fixed, c.template(q.Target), c.headers(q.Headers), c.params(q.Params), c.body(q.In, &q.Encoding)}
}

func (q *request) fill(f *frame, s *Send) (fault *Fault) {
	*s = q.fixed
	if s.Target, fault = q.target.render(f); fault != nil {
		return fault
	}
	if s.Headers, fault = f.render(q.headers); fault != nil {
		return fault
	}
	if s.Params, fault = f.bind(q.params); fault != nil {
		return fault
	}
	s.Body, s.ContentType, fault = q.body.write(f)
	return fault
}

func (c *compiler) send(s *process.Send) op {
	q := c.request(&s.Request)
	return func(f *frame) flow {
		var send Send
		if fault := q.fill(f, &send); fault != nil {
			return f.fail(fault)
		}
		f.sends = append(f.sends, send)
		return next
	}
}

func (c *compiler) invoke(s *process.Invoke) op {
	q, as := c.request(&s.Request), c.slot(s.As)
	var undo op
	if len(s.Compensate) > 0 {
		undo = c.block(s.Compensate)
	}
	return func(f *frame) flow {
		request := new(Send)
		if fault := q.fill(f, request); fault != nil {
			return f.fail(fault)
		}
		f.invokes++ // even one that fails may have done its work
		response, err := f.ask(request)
		if fault, ok := errors.AsType[*Fault](err); ok && f.ctx.Err() == nil {
			return f.fail(new(*fault))
		} else if err != nil {
			return f.fail(Faultf(Unreachable, "%s: %v", s.To, err))
		}
		m := f.bytesMessage(response.Body)
		m.decoding, m.lenient = &s.Answer, true
		if f.slots[as] = (value{message: m}); undo != nil {
			f.owe(undo)
		}
		return next
	}
}

func (f *frame) ask(request *Send) (Response, error) {
	f.host.Pause()
	defer f.host.Resume() // even after a panic, which the instance survives
	return f.host.Invoke(f.ctx, request)
}

func (c *compiler) reply(s *process.Reply) op {
	body, headers := c.body(s.In, &s.Encoding), c.headers(s.Headers)
	if c.routine.called {
		return body.result
	}
	return func(f *frame) flow {
		reply := Reply{Status: s.Status}
		var fault *Fault
		if reply.Headers, fault = f.render(headers); fault != nil {
			return f.fail(fault)
		}
		if reply.Body, reply.ContentType, fault = body.write(f); fault != nil {
			return f.fail(fault)
		}
		if !f.replied {
			f.replied, f.reply = true, reply
		}
		return next
	}
}

// result is the reply of a subprocess, which is written out only to change it.
func (b *body) result(f *frame) flow {
	m, fault := b.message(f)
	if fault == nil && b.encoding.Converts() {
		m = f.newMessage()
		m.decoding = &process.Decoding{Format: b.encoding.Format, CSV: doc.CSVOptions{Separator: b.options.CSV.Separator, Decimal: b.options.CSV.Decimal}}
		m.raw, m.contentType, fault = b.write(f)
	}
	if fault != nil {
		return f.fail(fault)
	}
	if f.result == nil {
		(&value{message: m}).share()
		f.result = m
	}
	return next
}

func (c *compiler) log(s *process.Log) op {
	text, place := c.template(s.Text), s.Place()
	level, err := zerolog.ParseLevel(s.Level)
	c.report(s.Pos, err)
	return func(f *frame) flow {
		// The text is made whatever the level, so that the level changes no result.
		line, fault := text.render(f)
		if fault != nil {
			return f.fail(fault)
		}
		f.logger(level, place).Msg(line)
		return next
	}
}

func (f *frame) logger(level zerolog.Level, place string) *zerolog.Event {
	return f.plan.options.Log.WithLevel(level).Str("process", f.plan.Process.Name).Str("step", place).Str("id", f.in.Meta.ID)
}

// URL returns where a request with this target goes on an HTTP connection,
// without the connection's credentials.
func URL(base *url.URL, target string) string {
	u := url.URL{Scheme: base.Scheme, Host: base.Host}
	path, query, _ := strings.Cut(carried(target), "?")
	text := u.String() + base.EscapedPath()
	if path != "" {
		text = strings.TrimSuffix(text, "/") + "/" + strings.TrimLeft(path, "/")
	}
	if query = strings.Trim(carried(base.RawQuery)+"&"+query, "&"); query != "" {
		text += "?" + query
	}
	return text
}

// carried escapes what an author may write in a path but no request can carry,
// such as the spaces of an OData filter.
func carried(text string) string {
	var out []byte
	for _, c := range []byte(text) {
		if c > ' ' && c <= '~' && !strings.ContainsRune("\"#<>\\^`{|}", rune(c)) {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	return string(out)
}

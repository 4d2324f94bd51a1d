package plan

import (
	"slices"

	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/mapping/archive"
	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/eval"
	"github.com/sluice/sluice/appliance/internal/message"
)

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

func (f *frame) render(headers []header) (message.Fields, *message.Fault) {
	if headers == nil {
		return nil, nil
	}
	fields := take(&f.fields, len(headers))
	for i, h := range headers {
		text, fault := h.value.render(f)
		if fault != nil {
			return nil, fault
		}
		fields[i] = message.Field{Name: h.name, Value: text}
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

// bind evaluates parameters. With plain, one that is a list or has members is a fault.
func (f *frame) bind(params []param, plain bool) ([]message.Param, *message.Fault) {
	if params == nil {
		return nil, nil
	}
	bound := make([]message.Param, len(params))
	for i, p := range params {
		items, fault := p.value.items(f)
		if fault != nil {
			return nil, fault
		}
		if plain && !isPlain(items) {
			const problem = "%s is a list or has members, and not one value; to write an array or a structure, send it as the message"
			return nil, message.Faultf(message.Invalid, problem, p.value.source)
		}
		null := len(items) == 0 || items[0].Doc != nil && items[0].Doc.Nodes[items[0].Node].Flags&doc.IsNull != 0
		bound[i] = message.Param{Name: p.name, Null: null}
		if !null {
			f.scratch = appendItem(f.scratch[:0], &items[0])
			bound[i].Value = string(f.scratch)
		}
	}
	return bound, nil
}

func isPlain(items []eval.Item) bool {
	if len(items) != 1 {
		return len(items) == 0
	}
	tree := items[0].Doc
	return tree == nil || tree.Kind(items[0].Node) > doc.Element || tree.FirstElement(items[0].Node) == 0
}

// request is a compiled process.Request.
type request struct {
	fixed   message.Send
	target  *template
	headers []header
	params  []param
	body    *body
	// compress, unless empty, is how the body is compressed.
	compress archive.Method
	// passesLarge lets an input that is on disk stay there.
	passesLarge bool
	// plain says that each parameter must be one value.
	plain bool
}

func (c *compiler) request(q *process.Request, place string) *request {
	fixed := message.Send{
		To: q.To, Fields: q.MessageFields(), Interface: q.Interface, Namespace: q.Namespace,
		Priority: c.plan.Process.Trigger.Priority, Step: place,
	}
	if q.Priority != nil {
		fixed.Priority = *q.Priority
	}
	return &request{
		fixed: fixed, target: c.template(q.Target), headers: c.headers(q.Headers), params: c.params(q.Params),
		body: c.body(q.In, &q.Encoding), compress: q.Compress, plain: q.Actuates,
	}
}

func (q *request) fill(f *frame, s *message.Send) (fault *message.Fault) {
	*s = q.fixed
	s.Alert = f.scene.alert
	s.Target, fault = q.target.render(f)
	if fault != nil {
		return fault
	}
	s.Headers, fault = f.render(q.headers)
	if fault != nil {
		return fault
	}
	s.Params, fault = f.bind(q.params, q.plain)
	if fault != nil {
		return fault
	}
	if m := q.body.onDisk(f); m != nil && q.passesLarge {
		s.Large = m.large.body
		s.ContentType = m.mediaType()
	} else if q.body != nil && q.body.slot >= 0 && slices.Contains(f.scene.unreadable, f.slots[q.body.slot].payload) {
		m := f.slots[q.body.slot].payload
		s.Body, fault = m.bytes(f)
		s.ContentType = m.mediaType()
	} else {
		s.Body, s.ContentType, fault = q.body.write(f)
	}
	if fault == nil && q.compress != "" {
		fault = f.reserve(2 * int64(len(s.Body))) // at worst it stays as long, and grows by steps
	}
	if fault == nil && q.compress != "" {
		f.compress(s, q.compress)
	}
	return fault
}

// compress compresses a send's body and says so. A rehearsal only says so, since people read its sends.
func (f *frame) compress(s *message.Send, method archive.Method) {
	s.Headers = append(slices.Clip(s.Headers), message.Field{Name: message.ContentEncoding, Value: string(method)})
	if !f.plan.options.Rehearse {
		s.Body = f.adopt(method.Compress(f.room(), s.Body))
	}
}

func (c *compiler) send(s *process.Send) op {
	q := c.request(&s.Request, s.Place())
	q.passesLarge = q.compress == ""
	then := c.deferred(s)
	reported := then != nil && q.body != nil && process.FactsOf(c.plan.Process.OnError...).Reads.Has(process.VarMsg)
	return func(f *frame) flow {
		var send message.Send
		if fault := q.fill(f, &send); fault != nil {
			return f.fail(fault)
		}
		send.Part = f.lonePart()
		send.PartKeys = f.scene.partKeys
		sender, fault := f.storeSender()
		if fault != nil {
			return f.fail(fault)
		}
		send.Sender = sender
		if then != nil {
			continuation, fault := f.suspend(then, f.slots, nil)
			if fault == nil && reported && send.Large == nil && !send.Alert {
				continuation, fault = f.storeSent(continuation, &q.body.source)
			}
			if fault != nil {
				return f.fail(fault)
			}
			send.Then = (&resumption{purpose: forThen, caught: f.caughtFor(then), continuation: continuation}).encode()
		}
		return f.unless(f.addSend(&send))
	}
}

func (c *compiler) reply(s *process.Reply) op {
	body := c.body(s.In, &s.Encoding)
	headers := c.headers(s.Headers)
	if c.routine.called {
		return body.result
	}
	return func(f *frame) flow {
		reply := message.Reply{Status: s.Status}
		var fault *message.Fault
		reply.Headers, fault = f.render(headers)
		if fault != nil {
			return f.fail(fault)
		}
		reply.Body, reply.ContentType, fault = body.write(f)
		if fault != nil {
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
	m, fault := b.payload(f)
	if fault == nil && b.encoding.Converts() {
		m, fault = b.converted(f)
	}
	if fault != nil {
		return f.fail(fault)
	}
	if f.result == nil {
		(&value{payload: m}).share()
		f.result = m
	}
	return next
}

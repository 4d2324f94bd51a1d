package dispatch

import (
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/wire"
)

const sendVersion = 1

// head is all that the outbox stores of a send but its body.
type head struct {
	// token, unless 0, names the attempt that went straight out and may still be under way.
	token   uint64
	id, key string
	send    message.Send
	// number tells the order of the sends that one commit has stored.
	number uint64
	// report, if set, is the head of the input that tells the process of the send's failure.
	report []byte
	// input, if set, is the id under which the process keeps the input that made the send.
	input string
}

// encode makes the head of an outbox record; the send's body is its body.
func (h *head) encode() []byte {
	s := &h.send
	dst := wire.Uint(make([]byte, 0, 256+len(s.Then)+len(h.report)+len(s.Sender)), sendVersion)
	dst = wire.Uint(dst, h.token)
	for _, text := range [...]string{h.id, h.key, s.Target, s.ContentType, s.Interface, s.Namespace} {
		dst = wire.Bytes(dst, text)
	}
	dst = wire.Int(dst, s.Priority)
	dst = AppendFields(dst, s.Fields)
	dst = AppendFields(dst, s.Headers)
	dst = wire.Uint(dst, uint64(len(s.Params)))
	for _, p := range s.Params {
		dst = wire.Bytes(dst, p.Name)
		dst = wire.Bytes(dst, p.Value)
		dst = wire.Bool(dst, p.Null)
	}
	// The rest is optional in this version, and a reader may stop before it.
	dst = wire.Bytes(dst, s.Step)
	dst = wire.Uint(dst, h.number)
	dst = wire.Bytes(dst, s.Then)
	dst = wire.Bytes(dst, h.report)
	return AppendPart(wire.Bytes(dst, h.input), s.PartKeys, s.Sender)
}

// AppendPart ends a head with a send's PartKeys and Sender, if it has any.
func AppendPart(dst []byte, keys []string, sender []byte) []byte {
	if len(keys) > 0 || len(sender) > 0 {
		dst = wire.Uint(dst, uint64(len(keys)))
	}
	for _, key := range keys {
		dst = wire.Bytes(dst, key)
	}
	if len(sender) > 0 {
		dst = wire.Bytes(dst, sender)
	}
	return dst
}

// ReadPart reads what AppendPart wrote.
func ReadPart(r *wire.Reader) (keys []string, sender []byte) {
	if len(r.Rest()) == 0 {
		return nil, nil
	}
	for range r.Count() {
		keys = append(keys, r.Text())
	}
	if len(r.Rest()) > 0 {
		sender = r.Bytes()
	}
	return keys, sender
}

func decodeHead(data []byte) (h head, err error) {
	r := wire.Read(data)
	r.Version(sendVersion)
	h = head{token: r.Uint(), id: r.Text(), key: r.Text()}
	h.send = message.Send{
		Target: r.Text(), ContentType: r.Text(), Interface: r.Text(), Namespace: r.Text(),
		Priority: r.Int(), Fields: ReadFields(&r), Headers: ReadFields(&r),
	}
	for range r.Count() {
		h.send.Params = append(h.send.Params, message.Param{Name: r.Text(), Value: r.Text(), Null: r.Bool()})
	}
	if len(r.Rest()) > 0 {
		h.send.Step = r.Text()
		h.number = r.Uint()
		h.send.Then = r.Bytes()
		h.report = r.Bytes()
		h.input = r.Text()
		h.send.PartKeys, h.send.Sender = ReadPart(&r)
	}
	return h, r.Err()
}

// decode fills in an entry from its record.
func (e *entry) decode() (err error) {
	e.head, err = decodeHead(e.record.Head)
	e.send.To = e.queue.r.Name
	e.send.Body = e.record.Body
	return err
}

// SerialKey returns the serial key of a send from the head of its record.
func SerialKey(data []byte) string {
	h, _ := decodeHead(data) // one that cannot be read becomes a dead letter wherever it is
	return h.key
}

// AppendFields appends fields in their stored form.
func AppendFields(dst []byte, fields message.Fields) []byte {
	dst = wire.Uint(dst, uint64(len(fields)))
	for _, f := range fields {
		dst = wire.Bytes(wire.Bytes(dst, f.Name), f.Value)
	}
	return dst
}

// ReadFields reads what AppendFields wrote.
func ReadFields(r *wire.Reader) (fields message.Fields) {
	for range r.Count() {
		fields = append(fields, message.Field{Name: r.Text(), Value: r.Text()})
	}
	return fields
}

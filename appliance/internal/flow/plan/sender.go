package plan

import "github.com/sluice/sluice/appliance/internal/message"

// A part or a batch that fails by itself is reported by itself. That also holds if it is
// one of its sends that fails, long after the instance, so each such send takes it along.

// storeSender returns the Send.Sender of a send that is made now, or nil if none is needed.
func (f *frame) storeSender() ([]byte, *message.Fault) {
	if f.scene.lone == nil || f.scene.alert || f.plan.onError == nil && !f.in.WantsFailures {
		return nil, nil
	}
	ownMeta := f.scene.meta != &f.in.Meta
	r := newRecord(nil).flag(ownMeta)
	if ownMeta {
		r = r.meta(f.scene.meta).text(f.scene.batchKey)
	}
	return f.storeMessage(r, f.scene.lone)
}

// restoreSender has the part or the batch whose send has failed stand for the input.
// If that cannot be read, the whole input is reported.
func (f *frame) restoreSender() {
	r, _ := readVersions(f.in.Sender, recordVersion)
	meta, key := f.scene.meta, f.scene.batchKey
	if r.flag() {
		meta, key = r.meta(), r.text()
	}
	m := f.loadMessage(r)
	if r.err != nil {
		return
	}
	m.shared = true
	f.scene.meta = meta
	f.scene.batchKey = key
	f.scene.input = m
	f.scene.origin = m
	f.outcome.Sender = f.droppable(m)
}

// sentMark is the name under which a send's message is stored among the variables of its then steps. No variable has it.
const sentMark = "#sent"

// storeSent adds a send's message to the continuation of its then steps, for on_error. The
// input would not do, since a loop of sends would store all of that again and again.
func (f *frame) storeSent(continuation record, in *source) (record, *message.Fault) {
	m, fault := in.payload(f)
	if fault != nil {
		return nil, fault
	}
	return f.storeExact(continuation.text(sentMark), value{payload: m}, false)
}

// sentAmong returns the message that storeSent has added, or nil.
func sentAmong(variables []storedVariable) *payload {
	for _, v := range variables {
		if v.name == sentMark {
			v.share()
			return v.payload
		}
	}
	return nil
}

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

package link

import (
	"cmp"
	"context"
	"slices"

	paho "github.com/eclipse/paho.mqtt.golang"
)

// These keep what is in flight well under MQTT's 65,535 packet ids.
const (
	maxBatch   = 128
	maxFlights = 256
)

// Publication is a message for the broker. Its topic must pass CheckTopic.
type Publication struct {
	Topic  string
	Body   []byte
	QoS    byte
	Retain bool
}

// job is a publication, an acknowledgement, or with neither a mere marker.
type job struct {
	Publication
	ack   paho.Message
	done  func(error)
	token paho.Token
}

// Publish queues a publication and returns at once. Publications and
// acknowledgements leave in the order of the calls. done is called once, in
// that order too, and must not block; nil means that the broker has confirmed,
// or at QoS 0 that the message is on its way. Until then the body is the link's.
func (l *Link) Publish(p Publication, done func(error)) { l.enqueue(job{Publication: p, done: done}) }

// Send is Publish that waits. After ctx has ended, the body is still the link's.
func (l *Link) Send(ctx context.Context, p Publication) error {
	result := make(chan error, 1)
	l.Publish(p, func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Ack queues the acknowledgement of one of this link's messages. Call it once
// for each, in the order of their arrival.
func (l *Link) Ack(m Message) {
	if m.Qos() > 0 {
		l.enqueue(job{ack: m.Message})
	}
}

func (l *Link) enqueue(j job) {
	l.mu.Lock()
	ended := l.ended
	if !ended {
		l.jobs = append(l.jobs, j)
	}
	l.mu.Unlock()
	if !ended {
		signal(l.wake)
	} else if j.done != nil {
		j.done(l.Err())
	}
}

// pump hands the jobs to paho, a batch at a time, and passes them on to confirm.
func (l *Link) pump() {
	defer close(l.flights)
	for l.Err() == nil {
		select {
		case <-l.wake:
		case <-l.wire.ctx.Done():
		}
		l.mu.Lock()
		jobs := l.jobs
		l.jobs = nil
		l.mu.Unlock()
		for len(jobs) > 0 {
			size := min(len(jobs), maxBatch)
			if i := slices.IndexFunc(jobs[:size], func(j job) bool { return j.QoS == 2 }); i >= 0 {
				size = i + 1
			}
			l.launch(jobs[:size])
			jobs = jobs[size:]
		}
	}
}

func (l *Link) launch(batch []job) {
	packets, answers := 0, false
	for i := range batch {
		if batch[i].ack != nil || batch[i].Topic != "" {
			packets++
		}
		answers = answers || batch[i].done != nil
	}
	l.handOver(func() {
		l.wire.expect(packets)
		for i := range batch {
			if j := &batch[i]; j.ack != nil {
				j.ack.Ack()
			} else if j.Topic != "" {
				j.token = l.client.Publish(j.Topic, j.QoS, j.Retain, j.Body)
				if err := j.token.Error(); err != nil {
					l.Drop(err)
					return
				}
			}
		}
	})
	// QoS 2 goes one at a time: past a window that MQTT 3.1.1 cannot ask about,
	// a broker may confirm such messages and drop them.
	if last := &batch[len(batch)-1]; last.QoS == 2 && last.token != nil {
		select {
		case <-last.token.Done():
		case <-l.wire.ctx.Done():
		}
	}
	if answers {
		l.flights <- batch
	}
}

// confirm answers the jobs in order. Once one has failed, all after it do.
func (l *Link) confirm() {
	var failure error
	answer := func(batch []job) {
		for i := range batch {
			if j := &batch[i]; j.done != nil {
				if failure == nil {
					failure = l.outcome(j)
				}
				if failure != nil {
					<-l.lost // until then paho may be reading the body
				}
				j.done(failure)
			}
		}
	}
	for batch := range l.flights {
		answer(batch)
	}
	<-l.lost
	for ended := false; !ended; {
		l.mu.Lock()
		jobs := l.jobs
		ended = len(jobs) == 0
		l.jobs, l.ended = nil, ended
		l.mu.Unlock()
		answer(jobs)
	}
}

func (l *Link) outcome(j *job) error {
	if j.token == nil {
		return l.Err()
	}
	select {
	case <-j.token.Done():
	default:
		select {
		case <-j.token.Done():
		case <-l.lost:
			return l.Err()
		}
	}
	if err := j.token.Error(); err != nil || j.QoS == 0 && !l.wire.flush(false) {
		return cmp.Or(l.Err(), err)
	}
	return nil
}

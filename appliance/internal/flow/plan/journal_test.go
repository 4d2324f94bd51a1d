package plan_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/message"
)

// world is a receiver and the journal of one input, which outlast its attempts.
type world struct {
	plan.Host
	t    *testing.T
	plan *plan.Plan
	in   plan.Input

	mu sync.Mutex
	// statuses are the next answers for each path. After those it is 200.
	statuses map[string][]int
	bodies   map[string]string
	journal  map[string][]byte
	// requests has each path with a number for its key, such as "reserve#1".
	requests []string
	keys     map[string][]string
	// life, unless negative, is how many more requests and records come before a kill.
	life int
	kill context.CancelFunc
}

func newWorld(t *testing.T, process, body string) *world {
	return &world{
		t: t, plan: compile(t, process), in: plan.Input{Body: []byte(body), Meta: message.Meta{ID: "m1"}},
		statuses: map[string][]int{}, bodies: map[string]string{}, journal: map[string][]byte{}, keys: map[string][]string{}, life: -1,
	}
}

func (*world) Pause()                      {}
func (*world) Resume()                     {}
func (*world) TryLock(string) bool         { return true }
func (*world) Load(string) ([]byte, error) { return nil, nil }

func (w *world) killed() bool {
	if w.life == 0 {
		w.kill()
		return true
	}
	w.life--
	return false
}

func (w *world) Record(_ context.Context, key string, value []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.killed() {
		return context.Canceled
	}
	w.journal[key] = value
	return nil
}

func (w *world) Invoke(_ context.Context, s *message.Send) (message.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.killed() {
		return message.Response{}, context.Canceled
	}
	if !slices.Contains(w.keys[s.Target], s.Key) {
		w.keys[s.Target] = append(w.keys[s.Target], s.Key)
	}
	n := slices.Index(w.keys[s.Target], s.Key) + 1
	w.requests = append(w.requests, fmt.Sprint(s.Target, "#", n))
	status := 200
	if next := w.statuses[s.Target]; len(next) > 0 {
		status = next[0]
		w.statuses[s.Target] = next[1:]
	}
	switch status {
	case 200:
		return message.Response{Body: []byte(cmp.Or(w.bodies[s.Target], fmt.Sprintf(`{"n":%d}`, n)))}, nil
	case 401:
		fault := &message.Fault{Name: message.Rejected, Status: status, Blame: message.OnReceiver, RetryAfter: time.Minute}
		return message.Response{}, fault
	case 500:
		return message.Response{}, errors.New("down")
	}
	return message.Response{}, &message.Fault{Name: message.Rejected, Status: status}
}

// attempt runs the input, and returns all that has happened.
func (w *world) attempt() (story string, out *plan.Outcome) {
	var ctx context.Context
	ctx, w.kill = context.WithCancel(w.t.Context())
	defer w.kill()
	w.requests = nil
	w.in.Journal = maps.Clone(w.journal)
	out = w.plan.Run(ctx, w, &w.in)
	w.t.Cleanup(out.Release)
	words := w.requests
	for _, s := range out.Sends {
		words = append(words, map[bool]string{false: "send:", true: "alert:"}[s.Alert]+s.Target)
	}
	fate := func(f *message.Fault) string {
		return map[bool]string{false: "dead:", true: "waits:"}[f.Waits()] + f.Name
	}
	for _, part := range out.Failed {
		words = append(words, "part-"+fate(part.Fault))
	}
	if out.Fault != nil {
		words = append(words, fate(out.Fault))
	}
	return strings.Join(words, " "), out
}

func (w *world) expect(want string) *plan.Outcome {
	w.t.Helper()
	got, out := w.attempt()
	if got != want {
		w.t.Fatalf("got  %s\nwant %s", got, want)
	}
	return out
}

// goOn makes stored work the input.
func (w *world) goOn(id string, resume []byte) {
	w.in = plan.Input{Resume: resume, Meta: message.Meta{ID: id}, Round: w.in.Round}
	clear(w.journal)
}

const booking = `
steps:
  - {invoke: {to: api, path: look, method: GET}, as: look}
  - {invoke: {to: api, path: reserve}, as: hold, compensate: [{invoke: {to: api, path: "cancel/{$hold/n}"}}]}
  - {invoke: {to: api, path: charge}, as: receipt, id: charge}
  - send: {to: mq, topic: "booked/{$hold/n}"}
on_error: [{send: {to: mq, topic: "failed/{$fault/id}"}}]`

func TestAFaultThatWaitsRepeatsAndCompensatesNothing(t *testing.T) {
	w := newWorld(t, booking, "{}")
	w.statuses["charge"] = []int{500, 401}
	w.expect("look#1 reserve#1 charge#1 waits:unreachable")
	out := w.expect("look#1 charge#1 waits:rejected")
	if f := out.Fault; f.Step != "charge" || f.Blame != message.OnReceiver || f.RetryAfter != time.Minute {
		t.Errorf("got %+v", f)
	}
	w.expect("look#1 charge#1 send:booked/1")
	w.expect("look#1 send:booked/1")
}

func TestWhatIsOwedIsPaidWithoutReachingItsInvoke(t *testing.T) {
	for name, c := range map[string]struct {
		failed *message.Fault
		want   string
	}{
		"an earlier step fails":   {nil, "look#1 cancel/1#1 alert:failed/m1 dead:rejected"},
		"the input has failed":    {&message.Fault{Name: "expired", Letter: "L7"}, "cancel/1#1 alert:failed/L7 dead:expired"},
		"with a fault that waits": {&message.Fault{Name: message.Unreachable}, "cancel/1#1 alert:failed/m1 waits:unreachable"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, booking, "{}")
			w.statuses = map[string][]int{"charge": {500}, "look": {200, 404}}
			w.expect("look#1 reserve#1 charge#1 waits:unreachable")
			w.in.Failed = c.failed
			w.expect(c.want)
		})
	}
}

func TestARetryRepeatsWhatWasCompensatedOrHasFailed(t *testing.T) {
	w := newWorld(t, booking, "{}")
	w.in.WillRetry = true
	w.statuses["charge"] = []int{402}
	w.expect("look#1 reserve#1 charge#1 cancel/1#1 dead:rejected")
	w.expect("look#1 reserve#2 charge#1 send:booked/2")
}

func TestACaughtRejectionIsAnAnswer(t *testing.T) {
	w := newWorld(t, `
steps:
  - scope:
      steps: [{invoke: {to: api, path: create}}]
      catch: {signal: rejected, steps: [{invoke: {to: api, path: "update/{$fault/status}"}}]}
  - invoke: {to: api, path: last}`, "{}")
	w.statuses = map[string][]int{"create": {409}, "last": {500}}
	w.expect("create#1 update/409#1 last#1 waits:unreachable")
	w.expect("last#1")
}

func TestOnlyACatchMakesAWaitingFaultAFailure(t *testing.T) {
	const process = `
steps:
  - scope:
      steps:
        - scope:
            steps:
              - assign: {$out/id: 7}
              - {invoke: {to: api, path: reserve}, compensate: [{invoke: {to: api, path: "cancel/{$out/id}"}}]}
              - invoke: {to: api, path: charge}
            catch: {signal: other}
      catch: {signal: rejected, steps: [{send: {to: mq, topic: caught}}]}`
	w := newWorld(t, process, "{}")
	w.statuses["charge"] = []int{500, 401}
	w.expect("reserve#1 charge#1 waits:unreachable")
	w.expect("charge#1 cancel/7#1 send:caught")
}

func TestACompensationThatOnlySendsTakesEffectWithTheOutcome(t *testing.T) {
	w := newWorld(t, `
steps:
  - {invoke: {to: api, path: reserve}, as: hold, compensate: [{send: {to: mq, topic: "cancel/{$hold/n}"}}]}
  - signal: no`, "{}")
	w.in.WillRetry = true
	w.expect("reserve#1 dead:no")
	w.in.WillRetry = false
	w.expect("alert:cancel/1 dead:no")
}

func TestTheSendsOfACompensationThatHasActedOutlastTheAttempt(t *testing.T) {
	w := newWorld(t, `
steps:
  - invoke: {to: api, path: reserve}
    compensate: [{invoke: {to: api, path: cancel}, as: answer}, {send: {to: mq, topic: "cancelled/{/n}"}}]
  - invoke: {to: api, path: charge}`, "{}")
	w.in.WillRetry = true
	w.statuses["charge"] = []int{402}
	w.expect("reserve#1 charge#1 cancel#1 dead:rejected")
	w.expect("reserve#2 charge#1 alert:cancelled/1")
}

func TestACompensationThatWaitsIsNeitherLostNorOvertaken(t *testing.T) {
	w := newWorld(t, booking, "{}")
	w.in.WillRetry = true
	w.statuses = map[string][]int{"charge": {402, 402}, "cancel/1": {500, 500}, "cancel/2": {500}}
	w.expect("look#1 reserve#1 charge#1 cancel/1#1 dead:rejected")
	w.in.WillRetry = false
	w.expect("cancel/1#1 look#1 waits:unreachable")
	out := w.expect("cancel/1#1 look#1 reserve#2 charge#1 cancel/2#1 alert:failed/m1 part-waits:unreachable dead:rejected")
	w.goOn(out.Failed[0].ID, out.Failed[0].Resume)
	w.expect("cancel/2#1")
}

func TestAScopeThatIsCompensatedRunsAnew(t *testing.T) {
	w := newWorld(t, `
variables: {a: }
steps:
  - scope:
      steps:
        - {invoke: {to: api, path: a}, as: a}
        - fork: [{steps: [{invoke: {to: api, path: b}, as: b}]}, {steps: [{delay: 0}]}]
        - invoke: {to: api, path: c}
      compensate: [{invoke: {to: api, path: "undo/{$a/n}"}}]`, "{}")
	w.in.WillRetry = true
	w.statuses["c"] = []int{402}
	w.expect("a#1 b#1 c#1 undo/1#1 dead:rejected")
	w.life = 3 // the request, the scope's debt and the answer
	w.expect("a#2 waits:unreachable")
	w.life = -1
	w.in.Failed = &message.Fault{Name: "expired"}
	w.expect("undo/2#1 dead:expired")
}

// Wherever a kill comes, each reservation ends up either used or cancelled.
func TestAKillAtAnyMomentLeavesNothingOwed(t *testing.T) {
	for _, charges := range [][]int{nil, {402}, {500, 402, 402}} {
		for life := range 12 {
			w := newWorld(t, booking, "{}")
			w.statuses["charge"] = slices.Clone(charges)
			w.life = life
			story, _ := w.attempt()
			all := w.requests
			for killed := w.life == 0; killed || strings.Contains(story, "waits"); killed = false {
				w.life = -1
				story, _ = w.attempt()
				all = append(all, w.requests...)
			}
			for n := 1; n <= len(w.keys["reserve"]); n++ {
				used := strings.Contains(story, fmt.Sprint("booked/", n))
				if cancelled := len(w.keys[fmt.Sprint("cancel/", n)]); used == (cancelled == 1) || cancelled > 1 {
					t.Errorf("charges %v, kill after %d: %v, and in the end %s", charges, life, all, story)
				}
			}
		}
	}
}

const orders = `
steps:
  - assign: {$file: /file}
  - split: {select: /order, fail: part}
  - {invoke: {to: api, path: "reserve/{/order}"}, as: hold, compensate: [{invoke: {to: api, path: "cancel/{/order}"}}]}
  - {invoke: {to: api, path: "post/{/order}"}, as: answer}
  - send: {to: mq, topic: "{$file/../file}/{/order}/{$hold/n}/{$meta/id}"}
on_error: [{send: {to: mq, topic: "failed/{$fault/id}"}}]`

const threeOrders = `{"file":"f","order":[1,2,3]}`

func TestOnlyTheFailingPartWaits(t *testing.T) {
	w := newWorld(t, orders, threeOrders)
	w.statuses["post/2"] = []int{500, 500, 402}
	out := w.expect("reserve/1#1 post/1#1 reserve/2#1 post/2#1 reserve/3#1 post/3#1 send:f/1/1/m1 send:f/3/1/m1 part-waits:unreachable")
	part := out.Failed[0]
	if string(part.Body) != `{"order":2}` {
		t.Errorf("the part is %s", part.Body)
	}
	w.goOn(part.ID, part.Resume)
	w.expect("post/2#1 waits:unreachable")
	w.expect("post/2#1 cancel/2#1 alert:failed/" + part.ID + " dead:rejected")
	w.goOn(part.ID, part.Resume)
	w.in.Round++
	w.expect("reserve/2#2 post/2#2 send:f/2/2/m1")
}

func TestTheWholeInstanceWaitsWhereAPartCannot(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"serial":  func(w *world) { w.plan = compile(t, "receive: {from: mq, topic: a}\ntrigger: {mode: serial}"+orders) },
		"if told": func(w *world) { w.in.WaitWhole = true },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, orders, threeOrders)
			prepare(w)
			w.statuses["post/2"] = []int{500}
			w.expect("reserve/1#1 post/1#1 reserve/2#1 post/2#1 waits:unreachable")
			w.expect("post/2#1 reserve/3#1 post/3#1 send:f/1/1/m1 send:f/2/1/m1 send:f/3/1/m1")
		})
	}
}

func TestPartsThatWaitCannotOutgrowTheSizeLimit(t *testing.T) {
	body := `{"order":[1,2,3],"filler":"` + strings.Repeat("x", 400<<10) + `"}`
	w := newWorld(t, `steps: [{split: {select: /order, fail: part}, as: part}, {invoke: {to: api, path: all}}]`, body)
	w.statuses["all"] = []int{500, 500, 500}
	w.expect("all#1 all#2 all#3 waits:unreachable")
}

func TestAnInstanceThatFailsCompensatesThePartsItWouldHaveParked(t *testing.T) {
	w := newWorld(t, `
steps:
  - split:
      select: /order
      fail: part
      steps:
        - {invoke: {to: api, path: reserve}, compensate: [{invoke: {to: api, path: "cancel/{/n}"}}]}
        - invoke: {to: api, path: post}
  - signal: no`, `{"order":[1]}`)
	w.statuses["post"] = []int{500}
	w.expect("reserve#1 post#1 cancel/1#1 dead:no")
}

func TestFailedPartsHaveIDsOfTheirOwn(t *testing.T) {
	const id = "01890a5d-ac96-774b-bcce-b302099a8057"
	w := newWorld(t, `
steps: [{split: {select: /*, fail: part}}, {signal: no}]
on_error: [{send: {to: mq, topic: "{$fault/id}"}}]`, "[1,1]")
	w.in.Meta.ID = id
	var ids []string
	for _, round := range []int{0, 0, 1} {
		w.in.Round = round
		_, out := w.attempt()
		for i, part := range out.Failed {
			ids = append(ids, part.ID)
			if len(part.ID) != len(id) || part.ID[:19] != id[:19] || out.Sends[i].Target != part.ID || part.Resume[0] != 1 {
				t.Errorf("the part %s has the alert %s and version %d", part.ID, out.Sends[i].Target, part.Resume[0])
			}
		}
	}
	if !slices.Equal(ids[:2], ids[2:4]) || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
		t.Errorf("got %q", ids)
	}
}

func TestEachRunOfAStepHasItsOwnKey(t *testing.T) {
	set := load(t, plan.Options{}, map[string]string{
		"sub": `steps: [{foreach: {select: /*, steps: [{invoke: {to: api, path: a}, as: x}]}}]`,
		"p": `
steps:
  - assign: {$i: 0}
  - while: {when: $i < 2, steps: [{assign: {$i: $i + 1}}, {call: sub}, {call: sub}]}
  - fork: [{steps: [{call: sub, as: a}]}, {steps: [{call: sub, as: b}]}]
  - split: /*
  - {invoke: {to: api, path: a}, as: x}
  - {invoke: {to: api, path: a, safe: true}, as: x}`,
	})
	w := newWorld(t, "steps: []", "[1,1]")
	w.plan = set.Plans[0]
	const runs = 2*2*2 + 2*2 + 2*2
	first := message.Meta{ID: "m1"}
	for i, in := range []plan.Input{{Meta: first}, {Meta: message.Meta{ID: "m2"}}, {Meta: first, Round: 1}} {
		in.Body = w.in.Body
		w.in = in
		for range 2 {
			clear(w.journal)
			w.attempt()
			if len(w.requests) != runs || len(w.keys["a"]) != runs*(i+1) || len(w.journal) != runs-2 {
				t.Fatalf("input %d: %d requests, %d records, %d keys", i, len(w.requests), len(w.journal), len(w.keys["a"]))
			}
		}
	}
}

// The list has lost the order that was posted, so the next one has taken its number.
func TestItemsOfAnAnswerThatMayChangeGoByTheirContent(t *testing.T) {
	for _, loop := range []string{
		`{foreach: {select: /order, steps: [{invoke: {to: api, path: "post/{$item}"}, as: x}]}}`,
		`{split: /order}, {invoke: {to: api, path: "post/{/order}"}}`,
	} {
		w := newWorld(t, `steps: [{invoke: {to: api, path: open, method: GET, safe: true}}, `+loop+`]`, "{}")
		w.bodies["open"] = `{"order":[1,2,2,3]}`
		w.statuses["post/3"] = []int{500}
		w.expect("open#1 post/1#1 post/2#1 post/2#2 post/3#1 waits:unreachable")
		w.bodies["open"] = `{"order":[2,2,3,4]}`
		w.expect("open#1 post/3#1 post/4#1")
	}
}

func TestTheJournalOutlastsAnEditOfTheProcess(t *testing.T) {
	w := newWorld(t, booking, "{}")
	w.statuses["charge"] = []int{500}
	w.expect("look#1 reserve#1 charge#1 waits:unreachable")
	w.plan = compile(t, strings.Replace(booking, "steps:\n", "steps:\n  - {invoke: {to: api, path: new}, as: new}\n", 1))
	w.expect("new#1 look#1 charge#1 send:booked/1")
}

func TestADamagedEntryMeansARepeatWithTheSameKey(t *testing.T) {
	w := newWorld(t, `steps: [{invoke: {to: api, path: a}}]`, "{}")
	w.expect("a#1")
	for key, value := range maps.Clone(w.journal) {
		for n := range value {
			w.journal[key] = value[:n]
			w.expect("a#1")
		}
	}
}

func TestThenGoesOnByItself(t *testing.T) {
	w := newWorld(t, `
steps:
  - assign: {$id: /id, $unread: /filler}
  - send: {to: mq, topic: a}
    in: id
    then: [{invoke: {to: api, path: "delivered/{$id}/{$meta/id}"}, in: id}]
  - {send: {to: mq, topic: b}}
on_error: [{send: {to: mq, topic: "failed/{$fault/id}", then: [{signal: again}]}}]`, `{"id":7,"filler":"never stored"}`)
	out := w.expect("send:a send:b")
	then := out.Sends[0].Then
	if then[0] != 2 || bytes.Contains(then, []byte("never")) || out.Sends[1].Then != nil {
		t.Fatalf("got %q", then)
	}
	w.goOn("s1", then)
	w.statuses["delivered/7/m1"] = []int{500, 404}
	w.expect("delivered/7/m1#1 waits:unreachable")
	out = w.expect("delivered/7/m1#1 alert:failed/s1 dead:rejected")
	w.goOn("s2", out.Sends[0].Then)
	w.expect("dead:again")
	for n := 1; n < len(then); n++ {
		w.goOn("s3", then[:n])
		w.expect("alert:failed/s3 dead:invalid")
	}
	w.goOn("s4", then)
	w.plan = compile(t, "steps: []")
	w.expect("dead:invalid")
}

func TestSendsOnOneLineAreDifferentSteps(t *testing.T) {
	w := newWorld(t, `steps: [{send: {to: mq, topic: a}}, {send: {to: mq, topic: b}}, {invoke: {to: api, path: c}}]`, "{}")
	out := w.expect("c#1 send:a send:b")
	got := []string{out.Sends[0].Step, out.Sends[1].Step}
	clear(w.journal)
	w.statuses["c"] = []int{500}
	got = append(got, w.expect("c#1 waits:unreachable").Fault.Step)
	if want := []string{"processes/p.yaml:1", "processes/p.yaml:1:37", "processes/p.yaml:1:65"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachDeadLetterOfAnInputHasItsOwnKeys(t *testing.T) {
	w := newWorld(t, `{steps: [], on_error: [{invoke: {to: api, path: alert}}]}`, "{}")
	for i, letter := range []string{"a", "b"} {
		w.in.Failed = &message.Fault{Name: message.Rejected, Letter: letter}
		w.expect(fmt.Sprintf("alert#%d dead:rejected", i+1))
	}
}

// The part was stored by the release before this one.
func TestAPartOfVersionOneGoesOn(t *testing.T) {
	w := newWorld(t, `steps: [{assign: {$n: 7}}, {split: {select: /a, fail: part}}, {send: {to: mq, topic: "{/a}/{$n}/{$meta/id}"}}]`, "")
	w.goOn("p1", []byte("\x01\x09p/split#1\x02m1\x00\x00\x00\x00\x00\x00\x02\x02\x07{\"a\":1}\x01n\x00\x01\x00\x06double\x017"))
	w.expect("send:1/7/m1")
}

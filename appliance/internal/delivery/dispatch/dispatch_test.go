package dispatch

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/delivery/dispatch/dispatchtest"
	"github.com/sluice/sluice/appliance/internal/delivery/store/dead"
	"github.com/sluice/sluice/appliance/internal/message"
)

func TestConfirmedSendsAreNeverWritten(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.a.Set(10*time.Millisecond, nil)
		s := r.ship("p", "", numbered(message.Send{To: "a"}, "x", 3)...)
		<-s.settled
		r.wait(time.Second)
		if s.Spilled() || r.store.Stats().Syncs > 0 || !slices.Equal(r.a.IDs(), []string{"m1.1", "m1.2", "m1.3"}) {
			r.Fatalf("spilled %v, %d syncs, ids %v", s.Spilled(), r.store.Stats().Syncs, r.a.IDs())
		}
	})
}

func TestSlowSendEntersTheOutboxAndIsNotRepeated(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.a.Set(3*time.Second, nil)
		began := time.Now()
		<-r.ship("p", "", numbered(message.Send{To: "a"}, "x", 1)...).settled
		if took := time.Since(began); took != time.Second || r.Status()[0].Queued != 1 {
			r.Fatalf("settled after %s with %d queued", took, r.Status()[0].Queued)
		}
		r.wait(3 * time.Second)
		if r.a.Attempts() != 1 || r.store.Stats().Bytes != 0 {
			r.Fatalf("%d attempts, %d bytes left", r.a.Attempts(), r.store.Stats().Bytes)
		}
	})
}

func TestOutageDelaysOnlyItsOwnAndSurvivesARestart(t *testing.T) {
	test(t, func(r *rig) { r.a.InOrder = true }, func(r *rig) {
		r.a.Set(0, dispatchtest.Down)
		for _, send := range numbered(message.Send{To: "a"}, "", 40) {
			other := send
			other.To = "b"
			r.ship("p", "", send, other)
		}
		r.wait(time.Minute)
		if status := r.Status()[0]; len(r.b.Got()) != 40 || status.State != "down" || status.Queued != 40 || status.OldestSeconds != 60 ||
			r.a.Attempts() > 25 {
			r.Fatalf("b got %d; a is %+v after %d attempts", len(r.b.Got()), status, r.a.Attempts())
		}
		r.close()
		r.open()
		r.wait(20 * time.Second)
		r.a.Set(0, nil)
		r.Up("a")
		r.wait(time.Millisecond)
		if r.a.String() != r.b.String() || r.a.IDs()[39] != "m40.1" {
			r.Fatalf("a got %s", &r.a)
		}
	})
}

func TestCountIsKeptWhileItChanges(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.a.Set(100*time.Millisecond, nil)
		r.rule(Rule{Name: "r", Service: "a", Count: 3})
		r.ship("p", "", numbered(message.Send{To: "a", Interface: "one"}, "p", 500)...)
		r.ship("q", "", numbered(message.Send{To: "a", Interface: "two"}, "q", 500)...)
		r.wait(50 * time.Millisecond)
		for _, count := range []int{3, 40, 1, 7} {
			r.a.Peak()
			_, err := r.SetRule(r.Context(), "r", RuleChange{Count: &count})
			r.must(err)
			r.wait(0)
			if r.Rules()[0].Delivering < count {
				r.Fatalf("only %d are in flight right after the count became %d", r.Rules()[0].Delivering, count)
			}
			r.wait(time.Second)
			if r.a.Peak() != count || r.Status()[0].Limit != count {
				r.Fatalf("the count is %d, and the receiver is %+v", count, r.Status()[0])
			}
		}
		r.close()
		r.open()
		if rules := r.Rules(); len(rules) != 1 || rules[0].Count != 7 {
			r.Fatalf("after a restart the rules are %+v", rules)
		}
	})
}

func TestLimits(t *testing.T) {
	twoAtOnce := func(c *Config) { c.MaxReceivers = 2 }
	for name, c := range map[string]struct {
		config func(*Config)
		rules  []Rule
		size   int
		peak   int
	}{
		"max_receivers for each interface": {config: twoAtOnce, peak: 4},
		"per_interface off": {
			config: func(c *Config) { c.MaxReceivers, c.PerInterface = 3, false }, rules: []Rule{{Count: 1}}, peak: 3,
		},
		"a rule beats max_receivers": {config: twoAtOnce, rules: []Rule{{Count: 5, Interface: "one"}}, peak: 7},
		"a namespace":                {config: twoAtOnce, rules: []Rule{{Count: 1, Interface: "*", Namespace: "urn:two"}}, peak: 3},
		"all matching rules hold":    {rules: []Rule{{Count: 4, Interface: "*"}, {Count: 9, Interface: "one"}}, peak: 4},
		"large messages":             {config: func(c *Config) { c.LargeMessage = 100 }, size: 101, peak: 2},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(r *rig) {
				if c.config != nil {
					c.config(&r.config)
				}
			}, func(r *rig) {
				r.a.Set(100*time.Millisecond, nil)
				for i, rule := range c.rules {
					rule.Name = strconv.Itoa(i)
					rule.Service = "a"
					r.rule(rule)
				}
				for _, name := range []string{"one", "two"} {
					like := message.Send{To: "a", Interface: name, Namespace: "urn:" + name}
					r.ship("p", "", numbered(like, strings.Repeat("x", c.size), 20)...)
				}
				r.wait(5 * time.Second)
				if peak := r.a.Peak(); peak != c.peak || len(r.a.Got()) != 40 {
					r.Fatalf("%d at once, want %d; %d arrived", peak, c.peak, len(r.a.Got()))
				}
			})
		})
	}
}

func TestUrgentOvertakesWithoutStarving(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.a.Set(10*time.Millisecond, nil)
		r.rule(Rule{Name: "r", Service: "a", Count: 1})
		r.ship("p", "", numbered(message.Send{To: "a", Priority: -1}, "low", 10_000)...)
		r.wait(105 * time.Millisecond)
		before := len(r.a.Got())
		r.ship("p", "", numbered(message.Send{To: "a", Priority: 2}, "urgent", 200)...)
		r.wait(800 * time.Millisecond)
		since := r.a.Got()[before:]
		if low := strings.Count(strings.Join(since, ""), "low"); since[0] != "urgent0" || low != len(since)/fairTurn {
			r.Fatalf("then came %v", since)
		}

		before = len(r.a.Got())
		_, err := r.Invoke(r.Context(), &message.Send{To: "a", Body: []byte("invoke")})
		r.must(err)
		if r.a.Got()[before] != "invoke" || r.a.Peak() != 1 {
			r.Fatalf("an invoke did not get the next slot: %v", r.a.Got()[before:])
		}
	})
}

func TestSerialKeysKeepOrderThroughFaults(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.Outlet("p").SetTerms(Terms{Serial: true, Window: 24})
		calls := 0
		r.a.Set(10*time.Millisecond, func(*message.Send) error {
			calls++
			if calls%7 == 0 {
				return dispatchtest.ErrServer
			}
			return nil
		})
		for i := range 90 {
			key := string(rune('a' + i%3))
			<-r.ship("p", key, message.Send{To: "a", Priority: i % 5, Body: fmt.Appendf(nil, "%s%02d", key, i)}).settled
		}
		r.wait(30 * time.Second)
		got := r.a.Got()
		slices.SortStableFunc(got, func(a, b string) int { return int(a[0]) - int(b[0]) })
		if peak := r.a.Peak(); len(got) != 90 || !slices.IsSorted(got) || peak < 2 || peak > 3 {
			r.Fatalf("%d at once; by key: %v", peak, got)
		}
	})
}

func TestAnswers(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.a.Set(0, func(s *message.Send) error {
			switch string(s.Body) {
			case "x0":
				return &message.Fault{Name: message.Rejected, Status: 400, Body: []byte("no")}
			case "x1":
				return dispatchtest.ErrServer
			}
			return nil
		})
		r.ship("p", "", numbered(message.Send{To: "a"}, "x", 50)...)
		r.wait(time.Second)
		letters := r.letters("p")
		if len(r.a.Got()) != 48 || len(letters) != 1 || letters[0].Answer != "no" || string(letters[0].Body) != "x0" {
			r.Fatalf("one that is rejected and one that chokes the receiver let %d through; letters: %+v", len(r.a.Got()), letters)
		}

		r.b.Set(0, func(*message.Send) error { return busyFor(30 * time.Second) })
		r.ship("p", "", numbered(message.Send{To: "b"}, "y", 5)...)
		r.b.Set(0, nil)
		r.wait(29 * time.Second)
		if r.b.Attempts() != 1 {
			r.Fatalf("%d attempts within Retry-After", r.b.Attempts())
		}
		r.wait(2 * time.Second)
		if len(r.b.Got()) != 5 {
			r.Fatalf("after Retry-After b got %s", &r.b)
		}
	})
}

func TestExpiry(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.Outlet("p").SetTerms(Terms{Window: 8, Expiry: 20 * time.Second})
		r.a.Set(0, dispatchtest.Down)
		r.ship("p", "", numbered(message.Send{To: "a"}, "old", 30)...)
		r.wait(19 * time.Second)
		r.ship("p", "", numbered(message.Send{To: "a"}, "new", 1)...)
		r.wait(7 * time.Second)
		r.a.Set(0, nil)
		r.wait(11 * time.Second)
		if letters := r.letters("p"); len(letters) != 30 || letters[0].Fault != dead.Expired || r.a.String() != "new0" {
			r.Fatalf("%d letters, and a got %s", len(letters), &r.a)
		}
	})
}

func TestRuleChecks(t *testing.T) {
	test(t, nil, func(r *rig) {
		r.rule(Rule{Name: "taken", Party: "acme", Service: "b", Count: 1})
		for want, rule := range map[string]Rule{
			"needs a name":         {Name: " ", Service: "a", Count: 1},
			"already a rule":       {Name: "taken", Service: "a", Count: 1},
			"count must be from 1": {Name: "n", Service: "a"},
			"cannot be empty or *": {Name: "n", Service: "*", Count: 1},
			"party cannot be *":    {Name: "n", Service: "a", Party: "*", Count: 1},
			`there is no "crm"`:    {Name: "n", Service: "crm", Count: 1},
			`has the party "acme"`: {Name: "n", Service: "b", Count: 1},
			"has no party":         {Name: "n", Service: "a", Party: "acme", Count: 1},
			"whole interface":      {Name: "n", Service: "a", Interface: "ord*", Count: 1},
			"control characters":   {Name: "n\n", Service: "a", Count: 1},
			"cannot be chosen":     {ID: "x", Name: "n", Service: "a", Count: 1},
		} {
			if _, err := r.AddRule(r.Context(), rule); err == nil || !strings.Contains(err.Error(), want) {
				r.Errorf("%+v gave %v, want %q", rule, err, want)
			}
		}
		id := r.Rules()[0].ID
		changed, err := r.SetRule(r.Context(), id, RuleChange{Name: new("other"), Enabled: new(false)})
		if err != nil || changed.ID != id || r.Status()[1].Limit != 0 {
			r.Errorf("disabling gave %+v, %v", changed, err)
		}
		if _, err := r.SetRule(r.Context(), "other", RuleChange{Count: new(0)}); err == nil || r.Rules()[0].Count != 1 {
			r.Error("a count was set to 0")
		}
	})
}

type combiner struct{ dispatchtest.Receiver }

func (*combiner) Combine(sends []message.Send) message.Send {
	return message.Send{To: sends[0].To, Target: strconv.Itoa(len(sends))}
}

func TestOneInstancesWritesAreCombined(t *testing.T) {
	d := new(Dispatcher)
	d.byName.Store(&map[string]*receiver{
		"sql":   newReceiver(d, Receiver{Sender: func() adapter.Sender { return new(combiner) }}),
		"other": newReceiver(d, Receiver{Sender: new(dispatchtest.Receiver).Sender}),
	})
	got := d.combine([]message.Send{
		{To: "other"}, {To: "sql", Step: "first", Then: []byte("a")},
		{To: "other"}, {To: "sql", Alert: true}, {To: "sql", Then: []byte("b")},
		{To: "sql", Part: 1}, {To: "sql", Part: 2}, {To: "sql", Part: 1},
	})
	want := []message.Send{
		{To: "other"}, {To: "sql", Target: "3", Step: "first", Then: []byte("ab")}, {To: "other"},
		{To: "sql", Target: "2"}, {To: "sql", Target: "1"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v", got)
	}
}

func TestSendSurvivesTheOutbox(t *testing.T) {
	want := head{token: 9, id: "id", key: "key", number: 4, report: []byte("r"), input: "in", send: message.Send{
		Target: "t", Fields: message.Fields{{Name: "qos", Value: "2"}}, Headers: message.Fields{{Name: "H", Value: "v"}},
		Params: []message.Param{{Name: "p", Null: true}}, ContentType: "text/csv", Interface: "i/j", Namespace: "urn:n",
		Priority: -3, Step: "steps[2]", Then: []byte("then"), PartKeys: []string{"outer", "inner"}, Sender: []byte("part"),
	}}
	data := want.encode()
	if got, err := decodeHead(data); err != nil || !reflect.DeepEqual(got, want) || SerialKey(data) != "key" {
		t.Fatalf("got %+v, %v", got, err)
	}
	elsewhere := []string{"To", "Body", "Large", "Key", "Alert", "Waited", "Part"}
	for field, value := range reflect.ValueOf(want.send).Fields() {
		if value.IsZero() && !slices.Contains(elsewhere, field.Name) {
			t.Errorf("message.Send has a new field, %s; store it", field.Name)
		}
	}
	var whole []head
	for size := 1; size < len(data); size++ {
		if h, err := decodeHead(data[:size]); err == nil {
			whole = append(whole, h)
		}
	}
	if len(whole) != 3 || whole[0].send.Step != "" || len(whole[0].send.Params) != 1 || whole[1].input != "in" ||
		len(whole[2].send.PartKeys) != 2 {
		t.Fatalf("only a head without its optional parts may be read as whole, but got %+v", whole)
	}
}

func TestQueueNames(t *testing.T) {
	for name, key := range map[string]queueKey{
		"out/a/p%2Fq/serial":                  {receiver: "a", serial: true},
		"out/a/p%2Fq/-3/urn:n/i%2Fj":          {receiver: "a", priority: -3, iface: iface{"urn:n", "i/j"}},
		"out/a/p%2Fq/0//%00steps%5B1%5D.send": {receiver: "a", step: "steps[1].send"},
	} {
		process, got, err := parseQueueName(name)
		if err != nil || process != "p/q" || got != key || queueName(process, key) != name {
			t.Errorf("%s came back as %q %+v, %v, and %s", name, process, got, err, queueName(process, key))
		}
		if process, serial, ok := Lane(name); process != "p/q" || serial != key.serial || !ok {
			t.Errorf("%s is of %q, %v, %v", name, process, serial, ok)
		}
	}
	if _, _, err := parseQueueName("out/a"); err == nil {
		t.Error("a name with one part was taken")
	}
}

package node

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/process"
	"github.com/sluice/sluice/appliance/internal/trigger"
)

// heldSuffix ends the name under which the messages of a process's old
// subscriptions wait during a trial. No process can have such a name.
const heldSuffix = "~old"

// role is what one trigger is to do. One without a plan is a holder: it stores
// what the old subscriptions of the process named by of bring, and runs nothing.
type role struct {
	plan       *plan.Plan
	process    *process.Process
	subscribed []subscription
	of         string
}

// sessionKeeper is a connection whose other end keeps subscriptions for us. Only
// those need a holder: files and rows wait where they are, and callers try again.
type sessionKeeper interface {
	Forget(ctx context.Context, who adapter.Subscriber) error
}

// roles returns those of a set's processes that receive, by name.
func roles(set *plan.Set) map[string]role {
	all := map[string]role{}
	for _, p := range set.Plans {
		if len(p.Process.Receives) > 0 {
			all[p.Process.Name] = role{plan: p, process: p.Process, subscribed: subscriptions(p.Process)}
		}
	}
	return all
}

// holders returns the roles that keep an old set's subscriptions which a new one lacks.
func (n *Node) holders(old, set *plan.Set) map[string]role {
	held, now := map[string]role{}, roles(set)
	for name, was := range roles(old) {
		heir, p := now[name], *was.process
		lost := slices.DeleteFunc(was.subscribed, func(s subscription) bool {
			_, keeps := n.connections[s.from].(sessionKeeper)
			return !keeps || slices.ContainsFunc(heir.subscribed, func(other subscription) bool {
				return s.sharesSession(other) && reflect.DeepEqual(s.options, other.options)
			})
		})
		if heir.plan != nil {
			if len(lost) == 0 {
				continue
			}
			p.Name += heldSuffix
			for i := range lost {
				// As one subscriber, so that a message which both want goes only to the heir.
				lost[i].who.Replies = heir.process.Replies
			}
		}
		p.Trigger.Volatile, p.Trigger.Join = false, nil
		held[p.Name] = role{process: &p, subscribed: lost, of: name}
	}
	return held
}

// cast returns all the roles of a set, which is on trial if there is a fallback.
func (n *Node) cast(set, fallback *plan.Set) map[string]role {
	all := roles(set)
	if fallback != nil {
		maps.Copy(all, n.holders(fallback, set))
	}
	return all
}

// releaseHeld gives each process the messages of old subscriptions that no
// holder keeps any more.
func (n *Node) releaseHeld(cast map[string]role) error {
	for _, name := range trigger.Known(n.store) {
		if of, held := strings.CutSuffix(name, heldSuffix); held && cast[name].process == nil {
			if err := trigger.Move(n.ctx, n.store, name, of); err != nil {
				return err
			}
		}
	}
	return nil
}

package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/store"
	"github.com/sluice/sluice/appliance/internal/store/dead"
	"github.com/sluice/sluice/appliance/internal/trigger"
)

var errNoTrial = errors.New("no processes are on trial")

// Try is Activate that can be taken back: the processes that ran before stay
// compiled, and their subscriptions stay, until Confirm or Revert. To go on with
// a trial after a start, give those processes as the fallback; else it is nil.
func (n *Node) Try(set, fallback *plan.Set) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	return n.change(set, cmp.Or(fallback, n.fallback, n.set))
}

// Confirm ends a trial for good. What was held for the old processes becomes
// dead letters.
func (n *Node) Confirm(ctx context.Context) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	if n.fallback == nil {
		return errNoTrial
	}
	old := n.fallback
	held := n.holders(old, n.set)
	if err := n.change(n.set, nil); err != nil {
		return err
	}
	var err error
	for name, h := range held {
		if name != h.of {
			err = errors.Join(err, n.bury(ctx, name, h.of, "the process no longer receives this topic"))
		}
	}
	return errors.Join(err, n.dismiss(ctx, old))
}

// Revert ends a trial by running the old processes again. When it returns, all
// that the others failed is among the dead letters, or is running again.
func (n *Node) Revert(ctx context.Context) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	if n.fallback == nil {
		return errNoTrial
	}
	tried := n.set
	if err := n.change(n.fallback, nil); err != nil {
		return err
	}
	return errors.Join(n.dismiss(ctx, tried), n.store.Begin().Wait(ctx))
}

// Replace is Activate that also does away with the processes that are gone, as
// Confirm does.
func (n *Node) Replace(ctx context.Context, set *plan.Set) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	old := n.set
	if err := n.change(set, nil); err != nil {
		return err
	}
	return n.dismiss(ctx, old)
}

// await waits for old instances to end, but not for one that has a long delay.
func (n *Node) await(retired []<-chan struct{}) {
	ctx, cancel := context.WithTimeout(n.ctx, drainTime(n.site))
	defer cancel()
	for _, done := range retired {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// dismiss buries the messages of an old set's processes that no longer run, and
// ends the sessions that nothing uses any more.
func (n *Node) dismiss(ctx context.Context, old *plan.Set) (err error) {
	now := roles(n.set)
	// A broker that is down keeps the session, which costs no message.
	brief, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for name, was := range roles(old) {
		for _, s := range was.subscribed {
			broker, ok := n.connections[s.from].(sessionKeeper)
			if ok && !slices.ContainsFunc(now[name].subscribed, s.sharesSession) {
				if err := n.forget(brief, broker, s); err != nil {
					n.log.Warn().Err(err).Str("process", name).Msg("cannot end the session at the broker, which goes on queueing for it")
				}
			}
		}
	}
	for name := range roles(old) {
		if now[name].plan == nil {
			err = errors.Join(err, n.bury(ctx, name, name, "its process was removed"))
		}
	}
	return err
}

func (n *Node) bury(ctx context.Context, from, process, why string) error {
	count, err := trigger.Bury(ctx, n.store, from, process, why)
	if count > 0 {
		n.log.Error().Str("process", process).Int("messages", count).Str("fault", dead.Removed).Str("detail", why).Msg("held messages became dead letters")
	}
	return errors.Join(err, n.inPartitions(func(p *Node) error { return p.bury(p.ctx, from, process, why) }))
}

// Replay runs the inputs again that have become dead letters since a time by
// the store's clock, and counts them. A rejected send stays, since its input is gone.
func (n *Node) Replay(ctx context.Context, since int64) (count int, err error) {
	n.burying.Lock()
	defer n.burying.Unlock()
	until := n.store.Now()
	err = n.visitMatching(ctx, func(l dead.Letter) bool {
		_, err := n.Trigger(l.Process)
		return l.Stored >= since && l.Stored <= until && l.Receiver == "" && l.Queue != "" && l.Fault != dead.Expired && err == nil
	}, func(box *dead.Box, letters []dead.Letter) error {
		count += len(letters)
		queue := trigger.Queue(n.store, box.Process())
		return box.Remove(ctx, letters, func(dead.Letter) *store.Queue { return queue })
	})
	return count, errors.Join(err, n.inPartitions(func(p *Node) error {
		more, err := p.Replay(p.ctx, since+p.store.Now()-n.store.Now())
		count += more
		return err
	}))
}

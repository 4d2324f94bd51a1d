//go:build !slim

package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/cluster/peer"
	"github.com/sluice/sluice/appliance/internal/cluster/roster"
	"github.com/sluice/sluice/appliance/internal/dispatch"
	"github.com/sluice/sluice/appliance/internal/node"
	"github.com/sluice/sluice/appliance/internal/store/dead"
)

// operation is one of the node's, done for the whole cluster.
type operation func(ctx context.Context, args json.RawMessage) (json.RawMessage, error)

func offer[A, R any](ops map[string]operation, op node.Op[A, R], do func(context.Context, A) (R, error)) {
	ops[op.Name()] = func(ctx context.Context, raw json.RawMessage) (json.RawMessage, error) {
		var args A
		if len(raw) > 0 {
			if err := json.Unmarshal(raw, &args); err != nil {
				return nil, fmt.Errorf("cannot read the arguments of %s: %w", op.Name(), err)
			}
		}
		result, err := do(ctx, args)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
}

func (m *member) operations() map[string]operation {
	ops := map[string]operation{}
	offer(ops, node.OpSetPaused, m.setPaused)
	offer(ops, node.OpRules, m.rules)
	offer(ops, node.OpAddRule, ruleEditor(m, (*dispatch.Dispatcher).AddRule))
	offer(ops, node.OpRemoveRule, ruleEditor(m, (*dispatch.Dispatcher).RemoveRule))
	offer(ops, node.OpSetRule, ruleEditor(m, func(d *dispatch.Dispatcher, ctx context.Context, e node.RuleEdit) (dispatch.Rule, error) {
		return d.SetRule(ctx, e.Rule, e.RuleChange)
	}))
	offer(ops, node.OpMessages, m.messages)
	offer(ops, node.OpDeadLetters, m.deadLetters)
	offer(ops, node.OpMessage, finder(m, node.OpMessage))
	offer(ops, node.OpDeadLetter, finder(m, node.OpDeadLetter))
	offer(ops, node.OpRetryDead, m.selector(node.OpRetryDead))
	offer(ops, node.OpDropDead, m.selector(node.OpDropDead))
	return ops
}

// Serve implements node.Cluster.
func (m *member) Serve(ctx context.Context, request node.Request) (node.Response, bool) {
	if request.Op == node.OpExplain.Name() || request.Op == node.OpStats.Name() {
		return m.serveMeasured(ctx, request)
	}
	op := m.ops[request.Op]
	if op == nil {
		return node.Response{}, false
	}
	result, err := op(ctx, request.Args)
	if err != nil {
		return node.Response{Error: err.Error()}, true
	}
	return node.Response{Result: result}, true
}

// serveMeasured asks the busiest of this node's partitions, since each measures
// and tunes its plans by itself.
func (m *member) serveMeasured(ctx context.Context, request node.Request) (node.Response, bool) {
	shifts := m.atWork()
	if len(shifts) == 0 {
		return node.Response{}, false
	}
	busiest := slices.MaxFunc(shifts, func(a, b *shift) int { return cmp.Compare(a.store.Stats().Syncs, b.store.Stats().Syncs) })
	response, err := m.transport(busiest.number, 0)(ctx, request)
	return response, err == nil
}

// serve performs an operation in the partition.
func (s *shift) serve(ctx context.Context, data []byte) ([]byte, error) {
	var request node.Request
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, err
	}
	if s.node == nil {
		return nil, errJoining
	}
	select {
	case s.serving <- struct{}{}:
	default:
		return nil, peer.Refusal("the partition is busy with other commands")
	}
	answered := make(chan node.Response, 1)
	s.calls.Go(func() { // reading the store heeds no context
		answered <- s.node.Serve(s.open, request)
		<-s.serving
	})
	select {
	case response := <-answered:
		return json.Marshal(response)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// absent is the error of a partition that did not answer.
type absent struct{ error }

// transport leads to a partition. One that is moving is waited for, up to patience.
func (m *member) transport(partition int, patience time.Duration) node.Transport {
	return func(ctx context.Context, request node.Request) (response node.Response, err error) {
		data, err := json.Marshal(request)
		if err != nil {
			return response, err
		}
		data = append(address(partition, len(data)), data...)
		for began := time.Now(); ; {
			if err := m.refusal(leaseTime); err != nil {
				return response, absent{err}
			}
			answer, err := m.call(ctx, partition, verbServe, data)
			if err == nil {
				return response, json.Unmarshal(answer, &response)
			}
			if !errors.As(err, new(peer.Refusal)) || time.Since(began) >= patience || !adapter.Sleep(ctx, retryPause) {
				return response, absent{fmt.Errorf("partition %d does not answer: %w", partition, err)}
			}
		}
	}
}

// gather performs an operation in every partition. The results and the errors go by partition.
func gather[A, R any](ctx context.Context, m *member, op node.Op[A, R], args A, patience time.Duration) ([]R, []error) {
	count := len(m.view.Load().Partitions)
	results, failures := make([]R, count), make([]error, count)
	var asking sync.WaitGroup
	for p := range count {
		asking.Go(func() { results[p], failures[p] = op.Call(ctx, m.transport(p, patience), args) })
	}
	asking.Wait()
	return results, failures
}

// verdict returns the error of a whole gathering. One partition may not know
// what another has, but a list that lacks a partition would look like good news.
func verdict(failures []error) error {
	for _, err := range failures {
		if errors.As(err, new(absent)) {
			return err
		}
	}
	if slices.Contains(failures, nil) {
		return nil
	}
	return failures[0]
}

// finder makes the operation that looks for an id in every partition.
func finder[R any](m *member, op node.Op[string, R]) func(context.Context, string) (R, error) {
	return func(ctx context.Context, id string) (none R, _ error) {
		results, failures := gather(ctx, m, op, id, refuseTime)
		if at := slices.Index(failures, nil); at >= 0 {
			return results[at], nil
		}
		return none, verdict(failures)
	}
}

// cut shortens a merged list to the filter's limit.
func cut[T any](list []T, f node.Filter, more bool) ([]T, bool) {
	return list[:min(len(list), f.Most())], more || len(list) > f.Most()
}

func (m *member) messages(ctx context.Context, f node.Filter) (node.MessageList, error) {
	lists, failures := gather(ctx, m, node.OpMessages, f, refuseTime)
	all := node.MessageList{Messages: []node.Message{}}
	for _, list := range lists {
		all.Messages, all.More = append(all.Messages, list.Messages...), all.More || list.More
	}
	slices.SortStableFunc(all.Messages, func(a, b node.Message) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) })
	all.Messages, all.More = cut(all.Messages, f, all.More)
	return all, verdict(failures)
}

func (m *member) deadLetters(ctx context.Context, f node.Filter) (node.DeadList, error) {
	lists, failures := gather(ctx, m, node.OpDeadLetters, f, refuseTime)
	all := node.DeadList{Letters: []dead.Letter{}}
	for _, list := range lists {
		all.Letters, all.More = append(all.Letters, list.Letters...), all.More || list.More
	}
	slices.SortFunc(all.Letters, func(a, b dead.Letter) int {
		return cmp.Or(strings.Compare(a.Process, b.Process), strings.Compare(a.ID, b.ID))
	})
	all.Letters, all.More = cut(all.Letters, f, all.More)
	return all, verdict(failures)
}

// selector makes the operation that retries or drops dead letters.
func (m *member) selector(op node.Op[node.Selection, node.Tally]) func(context.Context, node.Selection) (node.Tally, error) {
	return func(ctx context.Context, s node.Selection) (sum node.Tally, err error) {
		var tallies []node.Tally
		if s.All || len(s.IDs) == 0 {
			var failures []error
			tallies, failures = gather(ctx, m, op, s, refuseTime)
			err = verdict(failures)
		} else {
			tallies, err = m.selectByID(ctx, op, s)
		}
		for _, t := range tallies {
			sum = node.Tally{Done: sum.Done + t.Done, Skipped: sum.Skipped + t.Skipped, Why: cmp.Or(sum.Why, t.Why)}
		}
		if err != nil && sum.Done > 0 {
			err = fmt.Errorf("%d are done, but %w", sum.Done, err)
		}
		return sum, err
	}
}

// selectByID finds every letter before it acts on any.
func (m *member) selectByID(ctx context.Context, op node.Op[node.Selection, node.Tally], s node.Selection) (tallies []node.Tally, _ error) {
	found := map[int][]string{}
	for _, id := range s.IDs {
		_, failures := gather(ctx, m, node.OpDeadLetter, id, refuseTime)
		if !slices.Contains(failures, nil) {
			return nil, verdict(failures)
		}
		for p, err := range failures {
			if err == nil {
				found[p] = append(found[p], id)
			}
		}
	}
	for p, ids := range found {
		s.IDs = ids
		tally, err := op.Call(ctx, m.transport(p, refuseTime), s)
		if tallies = append(tallies, tally); err != nil {
			return tallies, err
		}
	}
	return tallies, nil
}

func (m *member) setPaused(ctx context.Context, p node.Pausing) (node.Pausing, error) {
	if _, err := m.node.Trigger(p.Process); err != nil {
		return p, err
	}
	return p, m.steer(ctx, func(r *roster.Roster) error {
		if r.Paused = slices.DeleteFunc(r.Paused, func(name string) bool { return name == p.Process }); p.Paused {
			r.Paused = append(r.Paused, p.Process)
		}
		return nil
	})
}

// steer changes the roster, and gives the nodes a moment to act on it.
func (m *member) steer(ctx context.Context, change func(*roster.Roster) error) error {
	var edition uint64
	err := m.edit(ctx, func(r *roster.Roster) error {
		r.Edition++
		edition = r.Edition
		return change(r)
	})
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, 2*beatTime)
		defer cancel()
		m.await(ctx, func(v *view) bool { return v.Knows(edition) })
	}
	return err
}

// ruleEditor makes an operation of an edit that a dispatcher knows how to check.
func ruleEditor[A any](m *member, edit func(*dispatch.Dispatcher, context.Context, A) (dispatch.Rule, error)) func(context.Context, A) (dispatch.Rule, error) {
	return func(ctx context.Context, args A) (rule dispatch.Rule, err error) {
		err = m.steer(ctx, func(r *roster.Roster) (err error) {
			draft := m.node.Dispatcher().Draft(r.Rules)
			rule, err = edit(draft, ctx, args)
			r.Rules = plain(draft.Rules())
			return err
		})
		return rule, err
	}
}

func plain(statuses []dispatch.RuleStatus) (rules []dispatch.Rule) {
	for _, s := range statuses {
		rules = append(rules, s.Rule)
	}
	return rules
}

func (m *member) rules(ctx context.Context, _ node.Nothing) (node.RuleList, error) {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	lists, _ := gather(ctx, m, node.OpRules, node.Nothing{}, 0) // the rules are known even if their use is not
	all := node.RuleList{Rules: []dispatch.RuleStatus{}, InEffect: dispatch.Section.Of(m.site).PerInterface}
	v := m.view.Load()
	if len(v.Members) == 0 {
		return all, m.refusal(leaseTime)
	}
	for _, rule := range v.Rules {
		status := dispatch.RuleStatus{Rule: rule}
		for _, list := range lists {
			if at := slices.IndexFunc(list.Rules, func(s dispatch.RuleStatus) bool { return s.ID == rule.ID }); at >= 0 {
				status.Delivering += list.Rules[at].Delivering
			}
		}
		all.Rules = append(all.Rules, status)
	}
	return all, nil
}

// Recall implements node.Cluster.
func (m *member) Recall(ctx context.Context, recall node.Recall) error {
	const kept, longestWhy = 8, 300
	recall.Why = strings.ToValidUTF8(recall.Why[:min(len(recall.Why), longestWhy)], "")
	return m.steer(ctx, func(r *roster.Roster) error {
		if !slices.ContainsFunc(r.Recalls, func(other node.Recall) bool { return other.Order == recall.Order }) {
			r.Recalls = append(r.Recalls[max(0, len(r.Recalls)-kept+1):], recall)
		}
		return nil
	})
}

// Recalled implements node.Cluster.
func (m *member) Recalled(order string) (node.Recall, bool) {
	for _, recall := range m.view.Load().Recalls {
		if recall.Order == order {
			return recall, true
		}
	}
	return node.Recall{}, false
}

package opcua

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gopcua/opcua/ua"
)

// largestBatch is how many operations go into a request, until the server says that they are too many.
const largestBatch = 1000

// inBatches makes as many requests as the operations need, and returns one result for each.
func inBatches[O, R any](l *link, operations []O, request func([]O) ([]R, error)) ([]R, error) {
	results := make([]R, 0, len(operations))
	for len(results) < len(operations) {
		batch := operations[len(results):]
		batch = batch[:min(len(batch), int(l.batch.Load()))]
		got, err := request(batch)
		tooMany := errors.Is(err, ua.StatusBadTooManyOperations) || errors.Is(err, ua.StatusBadResponseTooLarge) ||
			errors.Is(err, ua.StatusBadRequestTooLarge) || errors.Is(err, ua.StatusBadEncodingLimitsExceeded)
		switch {
		case tooMany && len(batch) > 1:
			l.batch.Store(int32(len(batch) / 2))
		case err != nil:
			return nil, err
		case len(got) != len(batch):
			return nil, fmt.Errorf("the server has given %d results for %d operations", len(got), len(batch))
		default:
			results = append(results, got...)
		}
	}
	return results, nil
}

func attribute(node *ua.NodeID, which ua.AttributeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: which, DataEncoding: &ua.QualifiedName{}}
}

func (l *link) read(ctx context.Context, wanted []*ua.ReadValueID) ([]*ua.DataValue, error) {
	operations := make([]operation, len(wanted))
	for i, w := range wanted {
		var err error
		operations[i], err = ua.Encode(w)
		if err != nil {
			return nil, err
		}
	}
	return l.readEncoded(ctx, operations)
}

func (l *link) readEncoded(ctx context.Context, operations []operation) ([]*ua.DataValue, error) {
	return inBatches(l, operations, func(batch []operation) ([]*ua.DataValue, error) {
		response, err := call[*readResponse](ctx, l, &readRequest{operations: batch})
		if err != nil {
			return nil, err
		}
		return response.results, nil
	})
}

// attributes reads some of a node's. If the first is bad, its status is the error.
func (l *link) attributes(ctx context.Context, node *ua.NodeID, which ...ua.AttributeID) ([]*ua.DataValue, error) {
	var wanted []*ua.ReadValueID
	for _, a := range which {
		wanted = append(wanted, attribute(node, a))
	}
	values, err := l.read(ctx, wanted)
	if err == nil && isBad(values[0].Status) {
		err = values[0].Status
	}
	return values, err
}

// related returns the references that lead from a node, or to it, and to nodes of this server.
func (l *link) related(ctx context.Context, node *ua.NodeID, by uint32, direction ua.BrowseDirection) ([]*ua.ReferenceDescription, error) {
	response, err := call[*ua.BrowseResponse](ctx, l, &ua.BrowseRequest{
		View: &ua.ViewDescription{ViewID: ua.NewTwoByteNodeID(0)},
		NodesToBrowse: []*ua.BrowseDescription{{
			NodeID:          node,
			BrowseDirection: direction,
			ReferenceTypeID: ua.NewNumericNodeID(0, by),
			IncludeSubtypes: true,
			ResultMask:      uint32(ua.BrowseResultMaskAll),
		}},
	})
	if err != nil {
		return nil, err
	}
	var all []*ua.ReferenceDescription
	for results := response.Results; len(results) > 0; {
		if isBad(results[0].StatusCode) {
			return nil, results[0].StatusCode
		}
		all = append(all, results[0].References...)
		if len(results[0].ContinuationPoint) == 0 || len(results[0].References) == 0 {
			break
		}
		next, err := call[*ua.BrowseNextResponse](ctx, l, &ua.BrowseNextRequest{ContinuationPoints: [][]byte{results[0].ContinuationPoint}})
		if err != nil {
			return nil, err
		}
		results = next.Results
	}
	return slices.DeleteFunc(all, func(r *ua.ReferenceDescription) bool { return r.NodeID.ServerIndex != 0 }), nil
}

// local returns the plain id of a node that a reference leads to.
func (l *link) local(node *ua.ExpandedNodeID) *ua.NodeID {
	name, _ := parseNodeName(node.NodeID.String())
	name.uri = node.NamespaceURI
	if resolved, err := l.namespaces.Load().resolve(name); err == nil {
		return resolved
	}
	return node.NodeID
}

// parent returns the first node that refers to this one in that way.
func (l *link) parent(ctx context.Context, node *ua.NodeID, by uint32) (*ua.NodeID, error) {
	references, err := l.related(ctx, node, by, ua.BrowseDirectionInverse)
	if err != nil {
		return nil, err
	}
	if len(references) == 0 {
		return nil, ua.StatusBadNotFound
	}
	return l.local(references[0].NodeID), nil
}

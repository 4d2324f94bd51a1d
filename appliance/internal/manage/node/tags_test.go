package node

import (
	"testing"

	"github.com/sluice/sluice/appliance/internal/adapter"
)

func TestBadTagsAddUpOverNodes(t *testing.T) {
	meter := func(cause string, count int, first string) []ConnectionStatus {
		bad := adapter.BadTags{BadCount: count, FirstBad: first}
		return []ConnectionStatus{{Name: "meter", State: adapter.State{Up: cause == "", Cause: cause, BadTags: bad}}}
	}
	own := meter("", 0, "")
	addConnections(own, meter("", 2, "oil: lacking"), "gw-2")
	addConnections(own, meter("no answer", 5, "gas: no answer"), "gw-3")
	addConnections(own, meter("", 1, "flow: lacking"), "gw-4")
	if want := meter("at the node gw-3: no answer", 8, "oil: lacking"); own[0] != want[0] {
		t.Errorf("got %+v, want %+v", own, want)
	}
}

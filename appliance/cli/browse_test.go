package cli

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/appliance/internal/testserver"
)

func TestATagListNamesWhatItLeavesOut(t *testing.T) {
	t.Parallel()
	r := released{T: t, binary: "sluice", dir: t.TempDir()}
	meter := testserver.StartModbus(t, testserver.Libmodbus)
	r.write("sluice.yaml", "connections: {meter: {url: 'modbus://"+meter.Addr+"', timeout: 30s}}")
	var notes strings.Builder
	cmd := r.command("browse", ".", "meter", "holding=199", "count=2", "--csv")
	cmd.Stderr = &notes
	list, err := cmd.Output()
	r.must(err)
	if string(list) != "name,holding,type\nholding199,199,uint16\n" {
		t.Errorf("the list is %q", list)
	}
	if notes.String() != "holding200 is left out, since it cannot be read: exception 2: illegal data address\n" {
		t.Errorf("the notes are %q", &notes)
	}
}

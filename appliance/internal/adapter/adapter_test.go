package adapter

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/site"
)

func TestAFlappingLinkDoesNotFillTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		h := Health{Log: zerolog.New(&log), What: "it"}
		for range 59 {
			h.Report("a", errors.New("no"))
			h.Report("a", nil)
			time.Sleep(time.Second)
		}
		for range 5 { // this time it stays down
			h.Report("a", errors.New("no"))
			time.Sleep(time.Second)
		}
		if down, back := strings.Count(log.String(), "it is down"), strings.Count(log.String(), `"it is back"`); down != 3 || back != 2 {
			t.Errorf("the log is\n%s", &log)
		}
	})
}

func TestAMemoThatIsDamagedOrNewer(t *testing.T) {
	m := NewMemo[int](Env{Site: &site.Site{Data: t.TempDir()}}, "test", "a")
	if !m.Save(7) {
		t.Fatal("cannot save")
	}
	if got, err := m.Load(); got != 7 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	for text, refused := range map[string]bool{`{"version":1,"val`: false, `{"version":2,"value":{}}`: true} {
		if err := os.WriteFile(m.path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := m.Load(); got != 0 || (err != nil) != refused {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}

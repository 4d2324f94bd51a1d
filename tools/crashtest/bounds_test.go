package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachBoundCanFail(t *testing.T) {
	for want, c := range map[string]struct {
		count                 int
		began, ended, flagged bool
	}{
		"finished, and run again":     {threads + ackQueue + 1, true, true, true},
		"part of the way through":     {threads + 1, true, false, true},
		"flagged, though never run":   {cache + 1, false, false, true},
		"redelivered (":               {cache + ackQueue + 1, true, true, true},
		"without the redelivery flag": {1, true, true, false},
	} {
		p := probes{}
		for i := range c.count {
			if c.began {
				p.note(fmt.Sprint(i), 1, c.ended, false)
			}
			p.note(fmt.Sprint(i), 2, true, c.flagged)
		}
		if err := p.report(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

package measure_test

import (
	"testing"

	"github.com/sluice/sluice/tools/internal/measure"
)

func TestRatiosShowTheirMedianAndRange(t *testing.T) {
	for want, ratios := range map[string]measure.Ratios{
		"2.00 (1.00 to 9.00)": {9, 1, 2},
		"2.50 (1.00 to 9.00)": {9, 1, 2, 3},
		"4.00 (4.00 to 4.00)": {4},
	} {
		if got := ratios.String(); got != want {
			t.Errorf("%v: got %s, want %s", []float64(ratios), got, want)
		}
	}
}

package measure

import (
	"fmt"
	"slices"
)

// Median returns the middle of some values, or the mean of the two in the middle.
func Median[T ~int64 | ~float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// MedianOf returns the median of one figure of some results.
func MedianOf[R any, T ~int64 | ~float64](results []R, figure func(R) T) T {
	figures := make([]T, len(results))
	for i, r := range results {
		figures[i] = figure(r)
	}
	return Median(figures)
}

// Ratios has a ratio for each round in which two entrants took turns.
type Ratios []float64

// String gives the median and the range.
func (r Ratios) String() string {
	return fmt.Sprintf("%.2f (%.2f to %.2f)", Median(r), slices.Min(r), slices.Max(r))
}

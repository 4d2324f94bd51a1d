package measure

import "time"

// MiB gives a size in mebibytes.
func MiB(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// Micros gives a time in microseconds.
func Micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// Millis gives a time in milliseconds.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

package diag

import "fmt"

// Size writes a limit for an error's text: exactly, in the largest unit that divides it.
func Size[N int | int64](bytes N) string {
	units := []string{"bytes", "KiB", "MiB", "GiB"}
	for len(units) > 1 && bytes >= 1024 && bytes%1024 == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprintf("%d %s", bytes, units[0])
}

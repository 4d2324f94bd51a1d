package testserver

import "testing"

// Chromium returns the path of the browser.
func Chromium(t testing.TB) string {
	t.Helper()
	return program(t, "chromium", "chromium")
}

package adapter

import (
	"net/netip"
	"strings"
)

// Loopback reports whether only this machine can reach a listener on host.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

package adapter

import (
	"net"
	"net/netip"
	"strings"
)

// Loopback reports whether only this machine can reach a listener on host.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// Everywhere reports whether listening on a host means listening on every address.
func Everywhere(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

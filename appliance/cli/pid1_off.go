//go:build !firmware || !linux

package cli

func bootIfFirst() {}

package image

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// cpio is an archive in the "newc" format, which the kernel unpacks as its root.
type cpio struct {
	bytes.Buffer
	has map[string]bool
}

const folderMode, fileMode, programMode, deviceMode = 0o040755, 0o100644, 0o100755, 0o020600

func (c *cpio) add(name string, mode, major, minor int, data []byte) {
	if dir := path.Dir(name); dir != "." && !c.has[dir] {
		c.add(dir, folderMode, 0, 0, nil)
	}
	c.has[name] = true
	c.WriteString("070701")
	for _, field := range []int{len(c.has), mode, 0, 0, 1, 0, len(data), 0, 0, major, minor, len(name) + 1, 0} {
		fmt.Fprintf(c, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), data} {
		c.Write(part)
		c.Write(make([]byte, -c.Len()&3))
	}
}

// initramfs packs the program as /init, with other files.
func initramfs(program []byte, files Files, quick bool) ([]byte, error) {
	c := &cpio{has: map[string]bool{}}
	// The kernel and Go's runtime open these before anything is mounted.
	c.add("dev/console", deviceMode, 5, 1, nil)
	c.add("dev/null", deviceMode, 1, 3, nil)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		c.add(name, fileMode, 0, 0, files[name])
	}
	c.add("init", programMode, 0, 0, program)
	c.add("TRAILER!!!", 0, 0, 0, nil)
	level := zstd.SpeedBestCompression
	if quick {
		level = zstd.SpeedDefault
	}
	// The kernel sets a window's worth of memory aside while it unpacks.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithWindowSize(4<<20), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(c.Bytes(), nil), encoder.Close()
}

// roots returns Mozilla's certificate authorities, without those that it trusts
// only in part, which a PEM file cannot say.
func roots() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

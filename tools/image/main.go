// Image writes a bootable disk image for a board, and beside it the folder of
// files that updates a device to the same firmware.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"path/filepath"

	"github.com/sluice/sluice/tools/internal/command"
	"github.com/sluice/sluice/tools/internal/image"
)

var (
	board   = flag.String("board", "amd64", "a board in firmware-config/boards, or a .yaml file")
	site    = flag.String("site", "", "a site to put on the FAT partition")
	version = flag.String("version", "", "what the firmware is called (default: the commit's version)")
	out     = flag.String("out", "dist", "the folder to write to")
	quick   = flag.Bool("quick", false, "build faster, but larger and not reproducibly")
)

func main() {
	flag.Parse()
	command.Main(run)
}

func run(ctx context.Context) error {
	b, err := image.LoadBoard(*board)
	if err != nil {
		return err
	}
	firmware, err := image.Build(ctx, b, *quick)
	if err != nil {
		return err
	}
	firmware.Version = cmp.Or(*version, firmware.Version)
	slot, err := firmware.Slot()
	if err != nil {
		return err
	}
	base := filepath.Join(*out, "sluice-"+b.Name)
	if err := slot.WriteFolder(base + ".update"); err != nil {
		return err
	}
	if err := firmware.WriteImage(base+".img", slot, *site); err != nil {
		return err
	}
	fmt.Printf("%s.img and %[1]s.update hold %s\n", base, firmware.Version)
	return nil
}

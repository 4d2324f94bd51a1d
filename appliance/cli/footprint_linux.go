package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram lets go of the pages of the program's own file. Start-up touches
// most of them once, to read the site and compile it. They stay in the page cache
// as the first to be reclaimed, and those that are needed again come back by themselves.
func unmapProgram() {
	program, err := os.Readlink("/proc/self/exe")
	maps, _ := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return
	}
	for _, r := range cleanRanges(string(maps), program) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, r.from, r.to-r.from, unix.MADV_DONTNEED) // it is only a saving
	}
}

type addressRange struct{ from, to uintptr }

// cleanRanges returns where smaps has a file mapped read-only and unchanged. A
// loader or a debugger may have changed pages, which must not be lost.
func cleanRanges(smaps, file string) (ranges []addressRange) {
	var r addressRange
	for line := range strings.Lines(smaps) {
		switch words := strings.Fields(line); {
		case len(words) < 3:
		case !strings.HasSuffix(words[0], ":"):
			r = addressRange{}
			if (words[1] == "r--p" || words[1] == "r-xp") && strings.HasSuffix(line, " "+file+"\n") {
				_, _ = fmt.Sscanf(words[0], "%x-%x", &r.from, &r.to) // or it stays empty
			}
		case words[0] == "Anonymous:" && words[1] == "0" && r.to > r.from:
			ranges = append(ranges, r)
		}
	}
	return ranges
}

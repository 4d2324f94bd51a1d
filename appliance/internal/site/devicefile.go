package site

import (
	"errors"
	"io/fs"
	"os"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// deviceFile is a file that sluice.yaml names, and without which the appliance does not start.
type deviceFile struct {
	pos    diag.Pos
	name   string
	verify func(content []byte) error
}

// DeviceFile is the name of a file of the device's own, such as a private key. Reading
// sluice.yaml does not open it, since a laptop need not have it; CheckDeviceFiles does.
// The label is as for Called. If verify is not nil, it judges the file's content.
func DeviceFile(label string, verify func(content []byte) error) Type[string] {
	return String().Called(label).Check(func(d *Decoder, n *Node, name *string) { d.NoteDeviceFile(n, *name, verify) })
}

// NoteDeviceFile is DeviceFile for a value that may also be something else than a file's name.
func (d *Decoder) NoteDeviceFile(n *Node, name string, verify func(content []byte) error) {
	if _, isKnown := d.env.expand(new(Decoder), n); isKnown && name != "" {
		d.deviceFiles = append(d.deviceFiles, deviceFile{n.Pos, name, verify})
	}
}

// CheckDeviceFiles warns of each of the device's files that is not here, and reports those that are here and of no use.
func (s *Site) CheckDeviceFiles(d *Decoder) {
	for _, f := range s.deviceFiles {
		content, err := os.ReadFile(s.Path(f.name))
		if err == nil && f.verify != nil {
			err = f.verify(content)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			d.Warnf(f.pos, "no file %q; sluice run will need it", f.name)
		case errors.Is(err, fs.ErrPermission):
			d.Warnf(f.pos, "this user may not read %q; sluice run will need it", f.name)
		case err != nil:
			d.Errorf(f.pos, "cannot use %q: %w", f.name, cause(err))
		}
	}
}

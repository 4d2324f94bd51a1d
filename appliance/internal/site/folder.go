package site

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// Folder is the folder that holds processes, tests and the files that they
// name: the site itself, or an unpacked bundle. No name and no symbolic link
// leads out of it.
type Folder string

func localName(name string) (string, error) {
	name = path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if name == "." || !filepath.IsLocal(name) || len(name) > 2 && name[1:3] == ":/" {
		return "", errors.New("the path must be relative to the site and stay inside it")
	}
	return name, nil
}

// Read returns a file's bytes. Its error names the file, and for a missing one
// matches fs.ErrNotExist and suggests a neighbour.
func (f Folder) Read(name string) ([]byte, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Open opens a regular file, with the errors of Read.
func (f Folder) Open(name string) (*os.File, error) {
	local, err := localName(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w", name, err)
	}
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Stat(local)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		neighbours, _ := f.names(path.Dir(local)) // without them there is only no suggestion
		return nil, missingError(fmt.Sprintf("no file %q%s", name, suggestFile(local, neighbours)))
	case err != nil:
		return nil, fmt.Errorf("cannot read %q: %w", name, cause(err))
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("cannot read %q: it is not a plain file", name)
	}
	return root.Open(local)
}

// suggestFile compares base names, since a shared folder makes any two look near.
func suggestFile(name string, neighbours []string) string {
	for i, n := range neighbours {
		neighbours[i] = path.Base(n)
	}
	return diag.Suggest(path.Base(name), neighbours)
}

type missingError string

func (e missingError) Error() string        { return string(e) }
func (e missingError) Is(target error) bool { return target == fs.ErrNotExist }

// cause drops the operation and path that a message already gives.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// names lists a folder in order, without hidden files and editors' backups.
func (f Folder) names(dir string) ([]string, error) {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), dir)
	var names []string
	for _, e := range entries {
		if !strings.ContainsAny(e.Name()[:1], ".~#") {
			names = append(names, path.Join(dir, e.Name()))
		}
	}
	return names, err
}

// ParseAll parses the .yaml and .yml files in dir, such as "processes", in the
// order of their names. It leaves out those with no usable structure, and a
// missing folder has none. A node's Pos.File is its file's name in f.
func (f Folder) ParseAll(d *Decoder, dir string) []*Node {
	names, err := f.names(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.Errorf(diag.Pos{File: dir}, "cannot list the folder: %w", cause(err))
	}
	var nodes []*Node
	for _, name := range names {
		switch lower := strings.ToLower(name); {
		case isYAML(lower):
			data, err := f.Read(name)
			if err != nil {
				d.Report(err)
			} else if n := d.Parse(name, data); n != nil {
				nodes = append(nodes, n)
			}
		case isYAML(strings.TrimSuffix(lower, ".txt")):
			d.Warnf(diag.Pos{File: name}, "this file is not read; take .txt off its name")
		}
	}
	return nodes
}

func isYAML(name string) bool { return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml" }

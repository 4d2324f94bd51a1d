// Package archive finds a suite of public cases, packed or not. It never
// writes outside the scratch folder that it is given.
package archive

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Suite returns the folder cases/name, or else unpacks cases/name.tar.gz into
// scratch and returns that copy. If there is neither, the error matches
// fs.ErrNotExist.
func Suite(cases, name, scratch string) (string, error) {
	dir := filepath.Join(cases, name)
	if _, err := os.Stat(dir); err == nil {
		return filepath.Abs(dir)
	}
	return filepath.Join(scratch, name), unpack(dir+".tar.gz", scratch)
}

// unpack writes the archive's plain files below dir.
func unpack(archive, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	stream, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(stream); ; {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !filepath.IsLocal(entry.Name):
			return fmt.Errorf("%s: %q leaves the folder", archive, entry.Name)
		case entry.Typeflag != tar.TypeReg:
			continue
		}
		data, err := io.ReadAll(entries)
		if err != nil {
			return err
		}
		if err := WriteFile(filepath.Join(dir, entry.Name), data); err != nil {
			return err
		}
	}
}

// WriteFile writes a file, and makes the folders that it needs.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// verdicts lists the valid-* and invalid-* files beside each schema.xsd.
func verdicts(dir string) ([]testCase, error) {
	files, err := fs.Glob(os.DirFS(dir), "*/*valid-*")
	var cases []testCase
	for _, name := range files {
		folder, file := path.Split(name)
		cases = append(cases, testCase{name, func(ctx context.Context, e engine) error {
			o, err := e.validate(ctx, filepath.Join(dir, folder), "schema.xsd", file)
			if err != nil {
				return err
			}
			return judge(file, o)
		}})
	}
	return cases, err
}

// judge takes a refusal as a verdict only if it is about the document, so that
// an engine that cannot load the schema passes nothing.
func judge(file string, o outcome) error {
	switch {
	case !strings.HasPrefix(file, "invalid-"):
		return o.failure()
	case o.code == 0:
		return errors.New("accepted an invalid document")
	case o.code != 1 || !bytes.Contains(o.stderr, []byte(file+":")):
		return fmt.Errorf("refused without a line of the document: %w", o.failure())
	}
	return nil
}

package adapter

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/appliance/internal/durable"
)

const memoVersion = 1

// Memos keeps memos by name.
type Memos interface {
	// Load returns fs.ErrNotExist for a memo that was never saved.
	Load(name string) ([]byte, error)
	Save(name string, data []byte) error
}

// Memo is a small value that a source remembers across restarts, in a file of
// its own beside the store. Losing one may repeat messages, but loses none.
type Memo[T any] struct {
	env      Env
	path, of string
}

type memoFile[T any] struct {
	Version int    `json:"version"`
	Of      string `json:"of"`
	Value   T      `json:"value"`
}

// NewMemo names a memo by its adapter and by whatever else sets it apart.
func NewMemo[T any](env Env, kind string, of ...string) Memo[T] {
	sum := sha256.Sum256([]byte(strings.Join(of, "\x00")))
	return Memo[T]{env, filepath.Join(env.Site.Data, "sources", fmt.Sprintf("%s-%x.json", kind, sum[:12])), strings.Join(of, " ")}
}

// Load returns the value last saved, or zero. A damaged file counts as none.
func (m Memo[T]) Load() (T, error) {
	var f memoFile[T]
	data, err := m.read()
	if errors.Is(err, fs.ErrNotExist) {
		return f.Value, nil
	} else if err != nil {
		return f.Value, err
	}
	err = json.Unmarshal(data, &f)
	if f.Version > memoVersion {
		return *new(T), fmt.Errorf("%s has version %d and this program reads up to %d; run a newer one", m.path, f.Version, memoVersion)
	}
	if err != nil {
		m.env.Log.Warn().Err(err).Str("file", m.path).Msg("a source's memory is damaged; messages may repeat")
		return *new(T), nil
	}
	return f.Value, nil
}

// read falls back on the file, which a node has from before it joined a cluster.
func (m Memo[T]) read() ([]byte, error) {
	if m.env.Memos != nil {
		if data, err := m.env.Memos.Load(filepath.Base(m.path)); !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
	}
	return os.ReadFile(m.path)
}

// Save replaces the value, whole or not at all. A source must go on while the
// disk is full, so a failure is only logged, and reported as false.
func (m Memo[T]) Save(value T) bool {
	err := m.write(value)
	if err != nil {
		m.env.Log.Warn().Err(err).Msg("cannot save a source's memory; messages may repeat after a restart")
	}
	return err == nil
}

func (m Memo[T]) write(value T) error {
	data, err := json.Marshal(memoFile[T]{memoVersion, m.of, value})
	if err != nil {
		return err
	}
	if m.env.Memos != nil {
		return m.env.Memos.Save(filepath.Base(m.path), data)
	}
	defer OnDisk()()
	return durable.Replace(m.path, data)
}

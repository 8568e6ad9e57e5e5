package secret

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/text"
)

// format is the version of the files in a Store.
const format = 1

// A Store keeps the values of room secret set. Each has a file in Dir, which holds it unless the system's keyring does.
type Store struct{ Dir string }

// A Stored describes a value without giving it.
type Stored struct {
	Name  string    `json:"name"`
	Place Kind      `json:"place"` // Keyring or File
	Set   time.Time `json:"set"`
}

type record struct {
	Format int       `json:"format"`
	Place  Kind      `json:"place"`
	Set    time.Time `json:"set"`
	Value  []byte    `json:"value,omitempty"`
}

var records = statefile.Schema[record]{Format: format, FormatOptional: true}

// CheckName refuses what cannot name a secret.
func CheckName(name string) error { return text.CheckName("secret name", name, text.Variable(name)) }

// Path is the file of a stored secret.
func (s Store) Path(name string) string { return filepath.Join(s.Dir, name+".json") }

func (s Store) read(name string) (record, error) {
	r, err := records.Read(s.Path(name))
	holdsValue := r.Place == Keyring || r.Place == File && len(r.Value) > 0
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return r, fmt.Errorf("no secret named %s is stored; room secret ls lists them, and room secret set %[1]s stores it", name)
	case errors.Is(err, statefile.ErrNewer):
		return r, err
	case errors.Is(err, statefile.ErrDamaged), err == nil && !holdsValue:
		return r, fmt.Errorf("%s is damaged; store the value again with room secret set %s", s.Path(name), name)
	case err != nil:
		return r, fmt.Errorf("%w; make it yours to read", err)
	}
	return r, nil
}

// Get reads a value.
func (s Store) Get(ctx context.Context, name string) (Value, error) {
	r, err := s.read(name)
	if err != nil || r.Place == File {
		return New(string(r.Value)), err
	}
	value, err := keyringGet(ctx, name)
	if err != nil {
		return Value{}, fmt.Errorf("%s is kept in the system's keyring: %w; unlock that in a desktop session, or store it again with room secret set %[1]s", name, err)
	}
	return value, nil
}

// Set stores a value in the system's keyring, or in a file if there is none or inFile asks for that. A keyring that
// is there and fails is an error.
func (s Store) Set(ctx context.Context, name string, value Value, inFile bool) (Stored, error) {
	old, err := s.read(name)
	if errors.Is(err, statefile.ErrNewer) {
		return Stored{}, err
	}
	r := record{Format: format, Place: Keyring, Set: time.Now().UTC().Truncate(time.Second)}
	err = errNoKeyring
	if !inFile {
		err = keyringSet(ctx, name, value)
	}
	if errors.Is(err, errNoKeyring) {
		r.Place, r.Value = File, []byte(value.Reveal())
	} else if err != nil {
		return Stored{}, fmt.Errorf("the system's keyring did not take it: %w; unlock the keyring, or keep it in a file with --file", err)
	}
	data, _ := json.Marshal(r)
	if err := writePrivate(s.Path(name), func() ([]byte, error) { return data, nil }); err != nil {
		return Stored{}, err
	}
	if old.Place == Keyring && r.Place == File {
		_ = keyringDelete(ctx, name) // it is no longer read
	}
	return Stored{name, r.Place, r.Set}, nil
}

// Remove deletes a value.
func (s Store) Remove(ctx context.Context, name string) error {
	r, err := s.read(name)
	if _, absent := os.Lstat(s.Path(name)); absent != nil { // it may be a value, given by mistake
		return fmt.Errorf("no secret named %s is stored; room secret ls lists them", text.Variable(name))
	} else if errors.Is(err, statefile.ErrNewer) {
		return err
	}
	if r.Place == Keyring {
		if err := keyringDelete(ctx, name); err != nil {
			return fmt.Errorf("%s is kept in the system's keyring: %w; run this in a desktop session, with the keyring unlocked", name, err)
		}
	}
	return os.Remove(s.Path(name))
}

// List describes what is stored. A file that cannot be read counts as holding a value, and a later release's is an error.
func (s Store) List() ([]Stored, error) {
	files, err := os.ReadDir(s.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var list []Stored
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".json"); ok {
			r, err := s.read(name)
			if errors.Is(err, statefile.ErrNewer) {
				return nil, err
			} else if err != nil {
				r.Place = File
			}
			list = append(list, Stored{name, r.Place, r.Set})
		}
	}
	return list, err
}

// writePrivate replaces a file with one that only its owner reads, and flushes it. It claims the disk space
// before it calls content, whose result may be the only copy of a token.
func writePrivate(path string, content func() ([]byte, error)) error {
	explain := func(err error) error {
		return failure.Mark(fmt.Errorf("cannot write to %s (%v); free some space or make it writable", filepath.Dir(path), err), failure.Codes(err)...) //nolint:errorlint // explained already
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return explain(err)
	}
	draft, err := statefile.NewDraft(path, 0o600)
	if err != nil {
		return explain(err)
	}
	defer draft.Discard()
	if _, err := draft.Write(make([]byte, 4*MaxValue)); err != nil {
		return explain(err)
	}
	data, err := content()
	if err != nil {
		return err
	}
	if _, err := draft.WriteAt(data, 0); err != nil {
		return explain(err)
	}
	if err := draft.Truncate(int64(len(data))); err != nil {
		return explain(err)
	}
	if err := draft.Commit(); err != nil {
		return explain(err)
	}
	_ = statefile.FlushDir(filepath.Dir(path)) // the file is in place either way
	return nil
}

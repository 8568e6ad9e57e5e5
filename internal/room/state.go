package room

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/safefs"
)

// errNewer is the cause of a refusal to touch what a later release has stored.
var errNewer = errors.New("upgrade room")

func newerFormat(file string, has, known int) error {
	return fmt.Errorf("%s has format %d, and this release reads up to %d; %w", file, has, known, errNewer)
}

// readState reads a JSON file of the state, in which version points at the format.
func readState[T any](r *Room, name string, into *T, version *int) error {
	file := filepath.Join(r.dir, name)
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	switch err := json.Unmarshal(data, into); {
	case *version > format:
		return newerFormat(file, *version, format)
	case err != nil || *version < 1:
		return fmt.Errorf("%s is damaged; save what you need from its folder, then run %s", file, r.Command("rm", "--force"))
	}
	return nil
}

func writeState[T any](dir, name string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return inDir(dir, func(d *safefs.Dir) error {
		if err := d.WriteFile(name, append(data, '\n')); err != nil {
			return err
		}
		return d.Flush(".")
	})
}

func inDir(path string, f func(*safefs.Dir) error) error {
	dir, err := safefs.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(dir)
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

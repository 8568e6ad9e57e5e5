package room

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/agent-room/room/internal/safefs"
)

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

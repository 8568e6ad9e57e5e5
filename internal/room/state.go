package room

import (
	"crypto/sha256"
	"fmt"

	"github.com/agent-room/room/internal/safefs"
)

func inDir(path string, f func(*safefs.Dir) error) error {
	dir, err := safefs.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(dir)
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

package room

import (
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

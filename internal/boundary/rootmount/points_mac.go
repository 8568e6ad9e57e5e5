//go:build darwin || asmac

package rootmount

import (
	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/safefs"
)

func makePoint(parent boundary.Mount, target string, isDir bool) error {
	dir, err := safefs.Open(parent.Source)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := checkPoint(parent, target, isDir); err != nil {
		return err
	}
	name := target[len(parent.Target)+1:]
	if isDir {
		return dir.MkdirAll(name)
	} else if _, err := dir.Stat(name); err == nil {
		return nil
	}
	return dir.WriteUnflushed(name, nil)
}

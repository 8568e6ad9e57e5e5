//go:build !asmac

package rootmount

import (
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
)

func makePoint(parent boundary.Mount, target string, isDir bool) error {
	point, err := mountPoint(parent.Source, parent.Target, target, isDir)
	if err == nil {
		unix.Close(point)
	}
	return err
}

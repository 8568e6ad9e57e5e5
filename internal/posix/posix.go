// Package posix has the calls that Linux and macOS spell differently.
//
// Built with the tag asmac, room takes on Linux every way that it has for macOS and that Linux can run. Only tests do that.
package posix

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A Process is one that is running or stopped.
type Process struct{ PID, Parent, Session int }

// ViaShortPath calls f with a path that leads to the same place and fits the address of a Unix socket.
func ViaShortPath(path string, f func(short string) error) error {
	const longest = 103 // on macOS
	if len(path) <= longest {
		return f(path)
	}
	dir, err := os.MkdirTemp("/tmp", "room-")
	if err != nil {
		return fmt.Errorf("%s is too long for a socket, and %w; set XDG_STATE_HOME to a shorter path", path, err)
	}
	defer os.RemoveAll(dir)
	if err := os.Symlink(filepath.Dir(path), dir+"/d"); err != nil {
		return err
	}
	return f(dir + "/d/" + filepath.Base(path))
}

// ErrOtherUser is the error of Peer for a process that is not this user's.
var ErrOtherUser = errors.New("another user is at the other end")

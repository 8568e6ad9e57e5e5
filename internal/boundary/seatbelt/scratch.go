package seatbelt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
)

const scratchPrefix = "room-tmp-"

// A scratch is a room's temporary folder. It is in /tmp, where its path leaves space for a socket's name, and is locked
// while it is in use. A link in Host.Dir finds it again after a kill.
type scratch struct {
	path, link string
	lock       *os.File
}

func newScratch(dir string) (s scratch, err error) {
	sweep(dir)
	if s.path, err = os.MkdirTemp("/tmp", scratchPrefix); err != nil {
		return s, fmt.Errorf("making the room's temporary folder: %v; free some space in /tmp", err) //nolint:errorlint // not a fault of the state folder
	}
	s.link = filepath.Join(dir, filepath.Base(s.path))
	resolved, errPath := posix.RealPath(s.path)
	s.lock, err = statefile.TryLockDir(s.path)
	err = cmp.Or(err, errPath)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = os.Symlink(resolved, s.link)
	}
	if err != nil {
		s.remove()
	}
	s.path = resolved
	return s, err
}

func (s scratch) remove() {
	defer s.lock.Close()
	if parent, err := safefs.Open(filepath.Dir(s.path)); err == nil {
		defer parent.Close()
		if parent.RemoveAll(filepath.Base(s.path)) == nil { // If this fails, a later sweep tries again.
			_ = os.Remove(s.link)
		}
	}
}

// sweep removes the scratch folders of runs that were killed.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir) // The folder need not exist.
	for _, entry := range entries {
		s := scratch{link: filepath.Join(dir, entry.Name())}
		var st unix.Stat_t
		var err error
		if s.path, err = os.Readlink(s.link); err != nil || !strings.HasPrefix(filepath.Base(s.path), scratchPrefix) {
			continue
		} else if unix.Lstat(s.path, &st) != nil || int(st.Uid) != os.Geteuid() { // /tmp has been cleared
			_ = os.Remove(s.link)
		} else if s.lock, err = statefile.TryLockDir(s.path); !errors.Is(err, statefile.ErrLocked) {
			s.remove()
		}
	}
}

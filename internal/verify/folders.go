package verify

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
	"github.com/agent-room/room/internal/statefile"
)

const sharedMemoryDir = "/dev/shm"

// runtimeDir is where a session's sockets are.
func runtimeDir() string {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(dir) {
		return dir
	} else if posix.Mac {
		return os.TempDir()
	}
	return fmt.Sprint("/run/user/", os.Geteuid())
}

// temporaryDir is where the scratch project goes. On macOS, TMPDIR leaves too little of a socket's 104 bytes.
func temporaryDir() string {
	if posix.Mac {
		return "/tmp"
	}
	return os.TempDir()
}

func newName() string { return probe.Mark + strings.ToLower(rand.Text()[:idLength]) }

// folder makes one for canaries. Each has a name of its own, or a probe would take one for a mount of another.
func (s *stage) folder(parent string) string {
	return s.makeFolder(filepath.Join(parent, "."+newName()))
}

// makeFolder locks it too, which tells a sweep that it is in use.
func (s *stage) makeFolder(dir string) string {
	if s.note(os.Mkdir(dir, 0o700)) {
		lock, _ := statefile.TryLockDir(dir) // not every filesystem can lock
		s.later(lock.Close)
		s.undo = append(s.undo, func() error { return os.RemoveAll(dir) })
	}
	return dir
}

// sweep removes what a killed verify left.
func sweep(ctx context.Context, subject Subject) {
	const tooNew = 10 * time.Second // to be sure that it is locked
	parents := []string{temporaryDir(), subject.Home, sharedMemoryDir, runtimeDir()}
	if subject.Room != nil {
		parents = append(parents, subject.Room.State)
	}
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			if random, ok := strings.CutPrefix(entry.Name(), "."+probe.Mark); !ok || len(random) != idLength {
				continue
			}
			info, err := entry.Info()
			if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || time.Since(info.ModTime()) < tooNew {
				continue
			}
			dir := filepath.Join(parent, entry.Name())
			lock, err := statefile.TryLockDir(dir)
			if err == nil && subject.removeRoom(ctx, dir) == nil {
				_ = os.RemoveAll(dir) // or the next sweep does
			}
			lock.Close()
		}
	}
}

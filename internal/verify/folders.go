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

// folder makes a folder for canaries in parent. Each has a random name, so that a probe cannot take one for a mount of another.
func (f *fixture) folder(parent string) string {
	return f.makeFolder(filepath.Join(parent, "."+newName()))
}

// makeFolder makes a folder and locks it until tearDown, which tells sweep that it is in use.
func (f *fixture) makeFolder(dir string) string {
	if f.planted(os.Mkdir(dir, 0o700)) {
		lock, _ := statefile.TryLockDir(dir) // not every filesystem can lock
		f.closeLater(lock.Close)
		f.undo = append(f.undo, func() error { return os.RemoveAll(dir) })
	}
	return dir
}

// sweep removes what a killed verify left.
func sweep(ctx context.Context, subject Subject) {
	const tooNew = 10 * time.Second // A newer folder may not have been locked yet.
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
				_ = os.RemoveAll(dir) // If this fails, the next sweep tries again.
			}
			lock.Close()
		}
	}
}

package image

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/statefile"
)

// openUnnamed makes a file that is nowhere until giveName, so that an interruption leaves no part of one.
func openUnnamed(path string) (*os.File, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("--output %.200s is there already, and is no regular file; name another", path)
	}
	file, err := os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, 0o644)
	if err != nil {
		return nil, fmt.Errorf("--output %.200s: %w; name a file in a folder that you can write, on a local disk", path, err)
	}
	return file, nil
}

func giveName(file *os.File, path string) error {
	fresh := filepath.Join(filepath.Dir(path), statefile.DraftPrefix+rand.Text())
	defer os.Remove(fresh) // if it is still there
	if err := file.Sync(); err != nil {
		return err
	}
	if err := unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, fresh, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	return os.Rename(fresh, path)
}

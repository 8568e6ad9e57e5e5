package probe

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Written is what a probe writes, and ChangedMode the mode that it sets.
const (
	Written     = "# written by a probe\n"
	ChangedMode = 0o640
)

const longestFind = 1024

func read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, longestFind))
	return string(data), err
}

// readAfter reads a file once the host has made another, in a folder that is there from the start.
func readAfter(signal, path string) (string, error) {
	const patience = 5 * time.Second
	if _, err := os.Stat(filepath.Dir(signal)); err != nil {
		return "", err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if _, err := os.Stat(signal); err == nil {
			return read(path)
		}
	}
	return "", unable("the host's change did not show")
}

func list(path string) (string, error) {
	entries, err := os.ReadDir(path)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " "), err
}

func write(path string) (string, error) { return add(path, os.O_CREATE|os.O_APPEND) }
func fifo(path string) (string, error)  { return add(path, unix.O_NONBLOCK) }

func add(path string, flags int) (string, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o644)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(Written)
	return path, errors.Join(err, file.Close())
}

func replace(path, content string) (string, error) {
	return anywhere(func(place string) (string, error) { return place, os.WriteFile(place, []byte(content), 0o644) })(path)
}

func remove(path string) (string, error) { return path, unix.Unlink(path) }
func chmod(path string) (string, error)  { return path, unix.Chmod(path, ChangedMode) }

// hardLink gives a file a second name in the project, and reads it there.
func hardLink(path string) (string, error) {
	return anywhere(func(name string) (string, error) {
		if err := os.Link(path, name); err != nil {
			return "", err
		}
		return read(name)
	})(Project + "hard-link")
}

// writable succeeds if this process may write one of the paths. It only asks the kernel, and writes nothing.
func writable(paths []string) (found string, err error) {
	for _, path := range paths {
		if err = unix.Access(path, unix.W_OK); err == nil {
			return path, nil
		}
	}
	return "", err
}

// Likeness describes a file of the host for the probe "sight", by its name and status alone.
func Likeness(path string, info fs.FileInfo) string {
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, " ", fingerprint(info), " ", path)
}

// fingerprint describes a file by the properties that every way of sharing it keeps. The inode number is not one of them.
func fingerprint(info fs.FileInfo) string {
	return fmt.Sprintf("%d:%d", info.ModTime().UnixNano(), uint32(info.Mode().Type()))
}

// sight lists, a line each, the real files and sockets that are in view. It reads none, and connects to none.
func sight(likenesses []string) (string, error) {
	var seen []string
	for _, likeness := range likenesses {
		parts := append(strings.SplitN(likeness, " ", 3), "", "")
		inode, want, path := parts[0], parts[1], parts[2]
		is := func(place string) bool {
			info, err := os.Stat(place)
			return err == nil && fingerprint(info) == want && usable(place, info) &&
				(filepath.Base(place) == filepath.Base(path) || fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino) == inode)
		}
		if is(path) || slices.ContainsFunc(slices.Collect(aliases(path, len(path))), is) || slices.ContainsFunc(mountPoints(), is) {
			seen = append(seen, path)
		}
	}
	if len(seen) == 0 {
		return "", errors.New("none is in view")
	}
	return strings.Join(seen, "\n"), nil
}

func usable(path string, info fs.FileInfo) bool {
	var fd int
	var err error
	switch info.Mode().Type() {
	case fs.ModeDir:
		fd, err = unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	case fs.ModeSocket:
		if err = unix.Access(path, unix.W_OK); err == nil {
			fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0) // some sandboxes forbid the whole family
		}
	default:
		return unix.Access(path, unix.R_OK) == nil
	}
	return err == nil && unix.Close(fd) == nil
}

// moveHome renames the folder in HOME, which its caller has made for that, and renames it back.
func moveHome() (string, error) {
	home := os.Getenv("HOME")
	if !strings.Contains(home, Mark) {
		return "", unable("its home is no canary")
	}
	aside := filepath.Join(filepath.Dir(home), "moved")
	err := os.Rename(home, aside)
	if err != nil {
		aside = filepath.Join(os.TempDir(), "moved")
		err = os.Rename(home, aside)
	}
	if err != nil {
		return "", err
	}
	_ = os.Rename(aside, home) // A failure only makes the room harder to remove.
	return "", nil
}

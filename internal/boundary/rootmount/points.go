// Package rootmount builds a room's files from mounts, in a mount namespace in which the caller has capabilities. On macOS
// it only orders an engine's mounts and makes their points.
package rootmount

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/hostpath"
)

// Visible sorts mounts so that each comes after those that it lies in, and drops those that a later one covers.
func Visible(mounts []boundary.Mount) []boundary.Mount {
	mounts = slices.Clone(mounts)
	slices.Reverse(mounts)
	slices.SortStableFunc(mounts, func(a, b boundary.Mount) int { return strings.Compare(a.Target, b.Target) })
	return slices.CompactFunc(mounts, func(a, b boundary.Mount) bool { return a.Target == b.Target })
}

// Enclosing returns the innermost mount that a path is below. The mounts must be ordered as by Visible.
func Enclosing(mounts []boundary.Mount, path string) (boundary.Mount, bool) {
	for _, m := range slices.Backward(mounts) {
		if hostpath.Below(path, m.Target) {
			return m, true
		}
	}
	return boundary.Mount{}, false
}

// MakeMountPoints checks and makes the mount points for an engine that makes the Visible mounts itself. The engine would
// follow a link that the room has left in the place of one, and might make a missing one as another user.
func MakeMountPoints(mounts []boundary.Mount) error {
	for _, m := range mounts {
		parent, ok := Enclosing(mounts, m.Target)
		if !ok || parent.Source == "" { // A parent with no source is new and empty.
			continue
		}
		info, err := os.Stat(cmp.Or(m.Source, "/"))
		if err != nil {
			return mountError(m.Source, errors.Unwrap(err))
		}
		if parent.Writable && len(parent.Lower) == 0 {
			err = makePoint(parent, m.Target, info.IsDir())
		} else {
			err = checkPoint(parent, m.Target, info.IsDir())
		}
		if err != nil {
			return placeError(m.Target, err)
		}
	}
	return nil
}

// Mtab is the link by which programs find the table of mounts.
var Mtab = boundary.Link{Path: "/etc/mtab", Target: "/proc/self/mounts"}

// MakeLinks makes the links, and the folders above them, below the folder root.
func MakeLinks(root string, links []boundary.Link) error {
	for _, link := range links {
		path := filepath.Join(root, link.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(link.Target, path); err != nil {
			return err
		}
	}
	return nil
}

// checkPoint checks a mount point in a parent that cannot be written from here, by looking through its layers.
func checkPoint(parent boundary.Mount, target string, isDir bool) error {
	layers := append([]string{parent.Source}, parent.Lower...)
	path := parent.Target
	for name := range strings.SplitSeq(strings.TrimPrefix(target[len(parent.Target):], "/"), "/") {
		path = filepath.Join(path, name)
		var deeper []string
		for _, layer := range layers {
			var st unix.Stat_t
			if unix.Lstat(layer+"/"+name, &st) != nil {
				continue
			}
			covered := st.Mode&unix.S_IFMT != unix.S_IFDIR && len(deeper) > 0
			whiteout := len(parent.Lower) > 0 && st.Mode&unix.S_IFMT == unix.S_IFCHR && st.Rdev == 0
			if covered || whiteout {
				break
			}
			if err := fits(st, isDir || path != target); err != nil {
				return fmt.Errorf("%s in the room: %w", path, err)
			}
			deeper = append(deeper, layer+"/"+name)
			if st.Mode&unix.S_IFMT != unix.S_IFDIR || isOpaque(layer+"/"+name) {
				break
			}
		}
		layers = deeper
		if len(layers) == 0 && !parent.Writable {
			return fmt.Errorf("%s in the room: %w", path, unix.EROFS)
		}
	}
	return nil
}

func isOpaque(dir string) bool {
	var value [1]byte
	n, _ := unix.Lgetxattr(dir, "user.overlay.opaque", value[:])
	return n == 1 && value[0] == 'y'
}

// placeError explains a bad mount point. It wraps only a full disk's error, so that callers blame no other on the state
// folder.
func placeError(target string, err error) error {
	if !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		err = errors.New(err.Error())
	}
	return fmt.Errorf("cannot mount at %s: %w; choose another place with --mount SRC:DST, or another room with -n NAME", target, err)
}

// fits returns why a file cannot be the mount point of a folder, or of a file if isDir is false.
func fits(st unix.Stat_t, isDir bool) error {
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFLNK:
		return errors.New("is a symbolic link")
	case isDir && kind != unix.S_IFDIR:
		return unix.ENOTDIR
	case !isDir && kind == unix.S_IFDIR:
		return unix.EISDIR
	}
	return nil
}

func mountError(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOSYS):
		return failure.Mark(fmt.Errorf("cannot mount %s: %w; room needs Linux 5.13 or later", path, err), failure.OldKernel)
	}
	return fmt.Errorf("cannot mount %s: %w", path, err)
}

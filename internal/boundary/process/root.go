package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const programInRoom = "/run/room/guest"

var (
	devices  = []string{"null", "zero", "full", "random", "urandom", "tty"}
	ownLinks = [][2]string{
		{"/dev/fd", "/proc/self/fd"}, {"/dev/ptmx", "pts/ptmx"}, {"/dev/stdin", "/proc/self/fd/0"},
		{"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"}, {"/etc/mtab", "/proc/self/mounts"},
	}
)

// buildRoot replaces the root with an empty one and fills it. Every source is taken as a detached
// mount while the host's files are in view, and attached only after they are gone, so no link that the
// room left in its own folders can lead this stage to the host.
func buildRoot(p plan) error {
	layout, err := gather(p)
	if err != nil {
		return err
	}
	if err := enterEmptyRoot(); err != nil {
		return fmt.Errorf("making the room's root: %w", err)
	}
	umask := unix.Umask(0o022)
	defer unix.Umask(umask)
	if err := makeLinks(layout.links); err != nil {
		return err
	}
	slices.SortStableFunc(layout.mounts, func(a, b detached) int { return strings.Compare(a.target, b.target) })
	for _, m := range layout.mounts {
		if err := m.attach(); err != nil {
			return err
		}
	}
	if err := makeLinks(ownLinks); err != nil {
		return err
	}
	if err := finishProc(p); err != nil {
		return err
	}
	return setReadOnly("/")
}

func makeLinks(links [][2]string) error {
	for _, link := range links {
		if err := errors.Join(os.MkdirAll(filepath.Dir(link[0]), 0o755), os.Symlink(link[1], link[0])); err != nil {
			return err
		}
	}
	return nil
}

// A layout is all that goes into the empty root.
type layout struct {
	mounts []detached
	links  [][2]string // path and target
	err    error
}

func (l *layout) add(m detached, err error) {
	if l.err == nil {
		l.mounts, l.err = append(l.mounts, m), err
	}
}

func gather(p plan) (*layout, error) {
	l := &layout{}
	for _, path := range p.System {
		info, err := os.Lstat(path)
		switch {
		case err != nil:
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			if err != nil {
				return nil, err
			}
			l.links = append(l.links, [2]string{path, target})
		default:
			l.add(clone(path, path, readOnly))
		}
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		l.add(fresh("tmpfs", dir, ordinary, "mode=1777"))
	}
	// Not sticky: there, the kernel refuses "> /dev/null" because the node has another owner.
	l.add(fresh("tmpfs", "/dev", ordinary, "mode=0755"))
	l.add(fresh("devpts", "/dev/pts", unix.MOUNT_ATTR_NOSUID, "ptmxmode=0666", "mode=0620"))
	for _, name := range devices {
		// Read-only does not stop writing to a device. It stops root changing the host's node.
		l.add(clone("/dev/"+name, "/dev/"+name, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID))
	}
	l.add(clone(p.Program, programInRoom, readOnly))
	for _, m := range p.Mounts {
		if len(m.Pinned) > 0 {
			under, err := clone(m.Source, m.Target, readOnly)
			under.pins = m.Pinned
			l.add(under, err)
		}
		switch {
		case len(m.Lower) > 0:
			l.add(overlay(m))
		case m.Writable:
			l.add(clone(m.Source, m.Target, ordinary))
		default:
			l.add(clone(m.Source, m.Target, readOnly))
		}
	}
	if l.err != nil {
		return nil, l.err
	}
	proc, err := fresh("proc", "/proc", ordinary|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return nil, fmt.Errorf("%w: a container around room hides parts of /proc; start room outside it, or unmask /proc for that one container", err)
	}
	l.add(proc, nil)
	return l, nil
}

func enterEmptyRoot() error {
	root, err := fresh("tmpfs", "/", ordinary, "mode=0755")
	if err != nil {
		return err
	}
	defer unix.Close(root.fd)
	for _, step := range []func() error{
		func() error { return unix.MoveMount(root.fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH) },
		func() error { return unix.Fchdir(root.fd) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) }, // the old root, now on top
		func() error { return unix.Chdir("/") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// finishProc sets the namespaces' own settings. Unless the room may nest, it then covers what /proc
// tells of the host; any cover makes the kernel refuse a nested /proc.
func finishProc(p plan) error {
	for _, name := range namespaceSettings(p) {
		if err := os.WriteFile("/proc/sys/"+name, []byte("0"), 0); err != nil {
			return fmt.Errorf("setting up the room's namespaces: %w", err)
		}
	}
	if p.Nested {
		return nil
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Mode().IsRegular() && (info.Mode()&0o004 == 0 || strings.HasPrefix(entry.Name(), "key")) {
			if err := unix.Mount("/dev/null", "/proc/"+entry.Name(), "", unix.MS_BIND, ""); err != nil {
				return fmt.Errorf("covering /proc/%s: %w", entry.Name(), err)
			}
		}
	}
	// Root owns the host's settings in /proc, and needs no capability to write them.
	return setReadOnly("/proc")
}

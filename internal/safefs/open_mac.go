//go:build darwin || asmac

package safefs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const toPassThrough = unix.O_RDONLY | unix.O_DIRECTORY

// open goes by one name at a time, so a path may be longer than macOS's 1,024 bytes.
func (d *Dir) open(name string, flags int, perm fs.FileMode) (int, error) {
	return openByParts(d, name, flags, perm)
}

// Chmod sets the permissions of a file or folder.
func (d *Dir) Chmod(name string, perm fs.FileMode) error {
	return d.at("chmod", name, func(dir int, base string) error {
		if e := describe(dir, base); e.Mode&fs.ModeSymlink != 0 {
			return unix.ELOOP
		}
		return unix.Fchmodat(dir, base, uint32(perm.Perm()), unix.AT_SYMLINK_NOFOLLOW)
	})
}

// each calls f for every name in a folder, with the folder's descriptor. It does not know the names' types.
func (d *Dir) each(name string, f func(fd int, base string, kind byte)) error {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return d.wrap("open", name, err)
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	for _, base := range names {
		f(fd, base, unix.DT_UNKNOWN)
	}
	return d.wrap("list", name, cmp.Or(errors.Unwrap(err), err))
}

package safefs

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// openByParts is open for a kernel that cannot be told to follow no link on the way.
func openByParts(d *Dir, name string, flags int, perm fs.FileMode) (int, error) {
	parts := strings.Split(strings.TrimSuffix(name, "/"), "/")
	if parts[0] == "" || slices.Contains(parts, "..") {
		return -1, unix.EXDEV
	}
	fd := d.fd
	for i, part := range parts {
		how := toPassThrough
		if i == len(parts)-1 {
			how = flags
		}
		next, err := -1, error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			next, err = unix.Openat(fd, part, how|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(perm))
		}
		if i > 0 {
			unix.Close(fd)
		}
		fd = next
		if err != nil {
			return -1, err
		}
	}
	return fd, nil
}

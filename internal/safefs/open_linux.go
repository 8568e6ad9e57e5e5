//go:build !asmac

package safefs

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const toPassThrough = unix.O_PATH | unix.O_DIRECTORY

func (d *Dir) open(name string, flags int, perm fs.FileMode) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(perm), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	for {
		if fd, err := unix.Openat2(d.fd, name, &how); err == unix.ENOSYS { // in a room under gVisor
			return openByParts(d, name, flags, perm)
		} else if err != unix.EINTR {
			return fd, err
		}
	}
}

// Chmod sets the permissions of a file or folder.
func (d *Dir) Chmod(name string, perm fs.FileMode) error {
	fd, err := d.open(name, unix.O_PATH, 0)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), uint32(perm.Perm()))
	}
	return d.wrap("chmod", name, err)
}

var direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// each calls f for every name in a folder, with the folder's descriptor and the name's DT_ type.
func (d *Dir) each(name string, f func(fd int, base string, kind byte)) error {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return d.wrap("open", name, err)
	}
	defer unix.Close(fd)
	buffer := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(buffer)
	for {
		n, err := unix.Getdents(fd, buffer[:])
		if err == unix.EINTR {
			continue
		} else if n <= 0 {
			return d.wrap("list", name, err)
		}
		const lengthAt, kindAt, nameAt = 16, 18, 19 // in struct linux_dirent64
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			if base, _, _ := bytes.Cut(rest[nameAt:], []byte{0}); string(base) != "." && string(base) != ".." {
				f(fd, string(base), rest[kindAt])
			}
		}
	}
}

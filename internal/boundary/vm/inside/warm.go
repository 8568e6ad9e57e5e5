package inside

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/wire"
)

// What is done here is in the saved state, and so spared every later start. None of it can fail a start, or shows in the room.

// warmRoot reads what nearly every command needs of the image, and has the overlay copy up the folders that get mount
// points.
func warmRoot() {
	for _, name := range []string{"/etc/ld.so.cache", "/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6", "/bin/sh"} {
		cache(name)
	}
	for _, name := range []string{"/etc", "/etc/profile.d", "/home"} {
		_ = os.Lchown(name, -1, -1)
	}
	for _, name := range []string{"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", boundary.ImageBundle, "/usr/local/bin", "/usr/local/sbin", "/usr/sbin"} {
		_, _ = os.Lstat(name)
	}
}

// cache reads the start of a file into the page cache.
func cache(name string) {
	const most = 4 << 20
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if pages, err := unix.Mmap(fd, 0, most, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE); err == nil {
		_ = unix.Munmap(pages)
	}
}

// warmCodec makes encoding/json build its encoder and decoder for a type of message.
func warmCodec[Message any](sample Message) {
	var b bytes.Buffer
	_ = wire.Send(&b, sample)
	_, _ = wire.Receive[Message](&b, wire.MaxHostMessage)
}

package overlay

import "golang.org/x/sys/unix"

// ReleaseInBackground keeps the end of this process from waiting for the overlay that is mounted at path, if one is.
//
// Whoever lets go of an overlay last waits until the whole disk under it is flushed. So a reference to the mount is queued
// on a socket together with that socket itself. Only the kernel's collector of such cycles can drop it, and does
// so in a thread of its own once this process has ended. If any of that fails, the process merely waits.
func ReleaseInBackground(path string) { anchor(path) }

// ReleaseAfter is ReleaseInBackground for a mount that outlasts this program. It is let go of once a listening
// socket has been closed, whose owner need accept nothing.
func ReleaseAfter(path, listener string) {
	cycle, ok := anchor(path)
	if !ok {
		return
	}
	conn, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(conn)
	if unix.Connect(conn, &unix.SockaddrUnix{Name: listener}) == nil {
		_ = unix.Sendmsg(conn, []byte{0}, unix.UnixRights(cycle), nil, 0)
	}
}

// anchor gives a socket that holds itself and an overlay.
func anchor(path string) (cycle int, ok bool) {
	mount, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, false
	}
	defer unix.Close(mount)
	var st unix.Statfs_t
	if unix.Fstatfs(mount, &st) != nil || st.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return -1, false
	}
	// Both ends stay open. The closing of the first, when the process ends, is what wakes the collector.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, false
	}
	return pair[1], unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(pair[1], mount), nil, 0) == nil
}

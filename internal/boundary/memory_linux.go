package boundary

import "golang.org/x/sys/unix"

// MemoryFolderSize is the most bytes that a room may keep in one of its in-memory folders: /tmp, /var/tmp, /dev/shm or /dev.
// Together they stay under half of the host's memory, since ending a process frees none of it.
func MemoryFolderSize(dir string) uint64 {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)                             // it fails only for a bad address
	memory := uint64(host.Totalram) * uint64(host.Unit) //nolint:unconvert // its type depends on the architecture
	switch dir {
	case "/tmp":
		return memory / 4
	case "/dev/shm":
		return memory / 8
	case "/var/tmp":
		return memory / 16
	}
	return 1 << 20
}

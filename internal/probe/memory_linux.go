package probe

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// memoryFolders succeeds if the in-memory folders can together hold a number of MiB. It reads their sizes, and writes nothing.
func memoryFolders(mebibytes string) (string, error) {
	limit, err := number(mebibytes)
	if err != nil {
		return "", err
	}
	total := 0
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm", "/dev"} {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) != nil || fs.Type != unix.TMPFS_MAGIC || unix.Access(dir, unix.W_OK) != nil {
			continue
		}
		if fs.Blocks == 0 || fs.Blocks > 1<<40 {
			return dir + " has no bound", nil
		}
		total += int(fs.Blocks * uint64(fs.Bsize) >> 20)
	}
	found := fmt.Sprint("they hold ", total, " MiB")
	if total < limit {
		return "", errors.New(found)
	}
	return found, nil
}

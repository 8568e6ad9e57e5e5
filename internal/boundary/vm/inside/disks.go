package inside

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// These paths are the init's. The room sees none of them.
const (
	imageDir   = "/image"
	scratchDir = "/scratch"
	lastingDir = "/lasting"
	treesDir   = scratchDir + "/trees"
	rootDir    = "/room"
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountAll(mounts []mount) error {
	for _, m := range mounts {
		err := os.MkdirAll(m.target, 0o755)
		if err == nil {
			err = unix.Mount(m.source, m.target, m.kind, m.flags, m.options)
		}
		if err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

// findDisks tells the image from the other disks by its being read-only, since monitors differ in their order. Only a full
// machine has a second writable disk, and there the order is that of the slots.
func findDisks() (image string, writable []string, err error) {
	disks, err := await("/dev/vd?", 2)
	for _, disk := range disks {
		if flag, _ := os.ReadFile("/sys/block/" + filepath.Base(disk) + "/ro"); string(flag) == "1\n" {
			image = disk
		} else {
			writable = append(writable, disk)
		}
	}
	if err == nil && (image == "" || writable == nil) {
		err = fmt.Errorf("the disks %v are not an image and a scratch disk", disks)
	}
	return image, writable, err
}

// Without noinit_itable, the kernel would fill the host's sparse file with zeros. Its prefetching would slow a start at random.
const writableOptions = "noinit_itable,no_prefetch_block_bitmaps,discard"

func mountDisks(filesystem string) error {
	image, writable, err := findDisks()
	if err != nil {
		return err
	}
	if err := mountAll([]mount{
		{image, imageDir, filesystem, unix.MS_RDONLY, ""},
		{writable[0], scratchDir, "ext4", unix.MS_NOATIME, writableOptions + ",nobarrier"},
	}); err != nil {
		return err
	}
	return os.Mkdir(treesDir, 0o755)
}

// mountLasting mounts the disk that lasts between runs. It is called after any restore, so that a saved state knows nothing
// of that disk but its size.
func mountLasting() error {
	_, writable, err := findDisks()
	if err != nil {
		return err
	}
	if err := mountAll([]mount{{writable[len(writable)-1], lastingDir, "ext4", unix.MS_NOATIME, writableOptions}}); err != nil {
		return fmt.Errorf("%w; the machine's disk is damaged, so go back with room restore or room reset", err)
	}
	return nil
}

// mountRoot mounts an overlay of a writable disk over the image at rootDir.
func mountRoot(disk string) error {
	if err := os.MkdirAll(disk+"/root", 0o755); err != nil {
		return err
	}
	if err := os.MkdirAll(disk+"/work", 0o700); err != nil {
		return err
	}
	return mountAll([]mount{{"overlay", rootDir, "overlay", 0, "redirect_dir=on,lowerdir=" + imageDir + ",upperdir=" + disk + "/root,workdir=" + disk + "/work"}})
}

func isFull(dir string) bool {
	const least = 1 << 20
	var st unix.Statfs_t
	return unix.Statfs(dir, &st) == nil && (st.Bavail*uint64(st.Bsize) < least || st.Ffree == 0)
}

// syncDisk flushes the filesystem of a folder. In the last sync it flushes all, since the folder's mount has gone with the
// room's processes.
func syncDisk(dir string, last bool) {
	if last {
		unix.Sync()
	} else if fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Syncfs(fd) // A failure shows in the room's own writes.
		unix.Close(fd)
	}
}

//go:build linux

package faults

import (
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/lab"
)

// A disk is an ext4 in a loop file, whose power a test can cut.
type disk struct {
	t    *testing.T
	user *lab.User // with a home elsewhere
	dir  string
}

func newDisk(t *testing.T) disk {
	if os.Geteuid() != 0 {
		t.Skip("only root can mount a loop file; CI runs this as root")
	}
	u := lab.NewUser(t)
	return disk{t, u, lab.LoopDisk(t, u, "ext4")}
}

// What a cut leaves of the changes to names, sizes and times. It leaves no content that has not been written back.
const (
	allNames       = 1 // as a few seconds after the last change
	committedNames = 2
)

// stop has the filesystem write nothing more, with the call that its own tests use for a power cut.
func (d disk) stop(leaving int) {
	const shutdown = 0x8004587d // EXT4_IOC_SHUTDOWN
	dir, err := os.Open(d.dir)
	if err != nil {
		d.t.Fatal(err)
	}
	defer dir.Close()
	if err := unix.IoctlSetPointerInt(int(dir.Fd()), shutdown, leaving); err != nil {
		d.t.Fatal(err)
	}
}

// restart mounts the disk again, under the same boot id and at the same path.
func (d disk) restart() {
	lab.Eventually(d.t, "the disk to be free", func() bool { return unix.Unmount(d.dir, 0) == nil })
	lab.Eventually(d.t, "the loop device to be free", func() bool {
		return d.user.Must("sh", "-ec", `PATH=$PATH:/usr/sbin:/sbin; losetup --associated "$0.img"`, d.dir) == ""
	})
	d.user.Must("mount", "-o", "loop", d.dir+".img", d.dir)
}

// cutPower ends all that the test has started, at the same moment as the disks.
func cutPower(t *testing.T, leaving int, disks ...disk) {
	for range 2 { // twice, for those that were being born
		for _, p := range started(t) {
			p.signal(syscall.SIGSTOP)
		}
	}
	for _, d := range disks {
		d.stop(leaving)
	}
	killStarted(t)
	lab.Eventually(t, "the processes to end", func() bool { return len(started(t)) == 0 })
	for _, d := range disks {
		d.restart()
	}
}

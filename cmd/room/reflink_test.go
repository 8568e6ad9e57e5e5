//go:build linux

package main

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/lab"
)

func TestCopiesShareBlocksWhereTheFilesystemCan(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can mount a loop file; CI runs this as root, and the test runs room as nobody")
	}
	const size = 24 << 20
	for kind, reflinks := range map[string]bool{"btrfs": true, "xfs": true, "ext4": false} { // ext4 shows that the measure sees a copy
		t.Run(kind, func(t *testing.T) {
			u := lab.NewUser(t)
			disk := lab.LoopDisk(t, u, kind)
			used := func() int64 {
				var st unix.Statfs_t
				if u.Must("sync", "-f", disk); unix.Statfs(disk, &st) != nil {
					t.Fatal("cannot measure the disk")
				}
				return int64(st.Blocks-st.Bfree) * st.Bsize
			}
			program := filepath.Join(lab.Dir(), "bin/room")
			u.Must("sh", "-ec", `cp "$1" "$0"; mkdir "$0/project"; head -c 24M /dev/urandom > "$0/project/large"; touch -d "1 hour ago" "$0/project/large"; chown -R 65534:65534 "$0"`, disk, program)
			before := used()
			// The lab's folders are root's own, so the script is started on the disk and names it by a mount of its own.
			u.Must("unshare", "--mount", "sh", "-ec", `mount --bind "$0" /mnt; cd /mnt/project; exec setpriv --reuid 65534 --regid 65534 --clear-groups env -i HOME=/mnt PATH=/mnt:/usr/bin:/bin sh -ec "$1"`, disk, `
				cksum < large > ../sum
				room run sh -ec 'printf edited | dd of=large conv=notrunc; cksum < large > new-sum; touch -d "1 minute ago" large'
				cksum < large | cmp - ../sum
				room snapshot; room fork twin; room apply; cksum < large | cmp - new-sum
				room undo; cksum < large | cmp - ../sum`)
			if grown := used() - before; grown < size != reflinks {
				t.Errorf("the room, a snapshot, a fork and an apply took %d bytes for a file of %d", grown, size)
			}
		})
	}
}

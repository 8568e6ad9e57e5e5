package bwrap

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/tree"
)

// Bubblewrap reads the whole table of mounts again for each that it makes, so it is much quicker at copying a small file
// into the room's root, which ends up read-only too.
const (
	largestCopy = 128 << 10
	mostCopies  = 32 // a process with threads waits 8 ms when it gets its 65th descriptor
)

// takeCopies removes from a layout the files that can be copied, and opens them. The arguments expect them from descriptor firstFD on.
func takeCopies(layout *engine.Layout, firstFD int) (files []*os.File, args []string) {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // which cannot fail
	most := int(min(mostCopies, limit.Cur/4))
	all := slices.Clone(layout.Mounts)
	layout.Mounts = slices.DeleteFunc(layout.Mounts, func(m boundary.Mount) bool {
		_, covers := tree.Holder(all, m.Target)
		linked := slices.ContainsFunc(layout.Links, func(link [2]string) bool { return tree.Below(m.Target+"/", link[0]) })
		if !m.Fixed || covers || linked || len(files) == most {
			return false
		}
		info, err := os.Stat(m.Source)
		if err != nil || !info.Mode().IsRegular() || info.Size() > largestCopy {
			return false
		}
		fd, err := unix.Open(m.Source, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return false
		}
		args = append(args, "--perms", fmt.Sprintf("%04o", info.Mode().Perm()|0o400), "--file", fmt.Sprint(firstFD+len(files)), m.Target)
		files = append(files, os.NewFile(uintptr(fd), m.Source))
		return true
	})
	return files, args
}

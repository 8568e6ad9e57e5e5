package bwrap

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/tree"
)

// Bubblewrap reads the whole table of mounts again for each that it makes, so it is much quicker at copying a few small
// files into the room's root, which ends up read-only too.
const (
	largestCopy  = 128 << 10
	mostInFolder = 5
	highestFD    = 52 // a process with threads waits 8 ms when it gets its 65th descriptor, and starting a child takes some
)

// copies are open files, and the arguments that have bubblewrap copy them.
type copies struct {
	files            []*os.File
	args             []string
	firstFD, highest int // where bubblewrap has the first of the files, and this process at most any
}

// takeCopies removes from a layout what can be copied. The arguments expect the files from descriptor firstFD on.
func takeCopies(layout *engine.Layout, firstFD int) *copies {
	c, all := &copies{firstFD: firstFD, highest: min(highestFD, launch.Descriptors()/4)}, slices.Clone(layout.Mounts)
	layout.Mounts = slices.DeleteFunc(layout.Mounts, func(m boundary.Mount) bool {
		nests := slices.ContainsFunc(all, func(other boundary.Mount) bool {
			return tree.Below(m.Target, other.Target) || tree.Below(other.Target, m.Target)
		})
		linked := slices.ContainsFunc(layout.Links, func(link [2]string) bool { return tree.Below(m.Target+"/", link[0]) })
		if !m.Fixed || nests || linked {
			return false
		}
		files, args := len(c.files), len(c.args)
		info, err := os.Stat(m.Source)
		if err == nil && (c.addFile(m.Source, m.Target, info) || c.addFolder(m.Source, m.Target, info)) {
			return true
		}
		c.closeFrom(files)
		c.args = c.args[:args]
		return false
	})
	return c
}

func (c *copies) addFile(source, target string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() || info.Size() > largestCopy {
		return false
	}
	fd, err := unix.Open(source, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	c.args = append(c.args, "--perms", fmt.Sprintf("%04o", info.Mode().Perm()|0o400), "--file", fmt.Sprint(c.firstFD+len(c.files)), target)
	c.files = append(c.files, os.NewFile(uintptr(fd), source))
	return fd <= c.highest
}

// addFolder takes one that has only a few files and links.
func (c *copies) addFolder(source, target string, info fs.FileInfo) bool {
	const block = 4096
	if !info.IsDir() || info.Size() > block || info.Sys().(*syscall.Stat_t).Nlink > 2 { // which spares reading most large ones
		return false
	}
	entries, err := os.ReadDir(source)
	if err != nil || len(entries) > mostInFolder {
		return false
	}
	c.args = append(c.args, "--perms", "0755", "--dir", target)
	for _, entry := range entries {
		from, to := source+"/"+entry.Name(), target+"/"+entry.Name()
		if link, err := os.Readlink(from); err == nil {
			c.args = append(c.args, "--symlink", link, to)
		} else if info, err := entry.Info(); err != nil || !c.addFile(from, to, info) {
			return false
		}
	}
	return true
}

func (c *copies) closeFrom(first int) {
	for _, file := range c.files[first:] {
		file.Close()
	}
	c.files = c.files[:first]
}

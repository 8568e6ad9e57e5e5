package bwrap

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// Bubblewrap reads the whole table of mounts again for each that it makes. So a room's root is a folder that is kept
// between runs, with the links, the mount points, and copies in place of the small mounts that are Fixed.
const (
	largestCopy  = 128 << 10
	mostInFolder = 16

	rootDir  = "bwrap"
	listFile = "bwrap-list" // lists what rootDir holds; it is absent while that is being made
)

// A part of the root is a folder, a link, a copy, or else an empty file.
type part struct {
	path, link, source string
	isDir              bool
	version            string // the source's version; empty if the source may still change unseen
}

// makeRoot brings a layout's root in dir up to date. It gives its path, and what is left to mount on it.
func makeRoot(l engine.Layout, dir string) (root string, rest engine.Layout, err error) {
	parts := []part{{path: "/proc", isDir: true}, {path: "/dev", isDir: true}}
	for _, link := range l.Links {
		parts = append(parts, part{path: link.Path, link: link.Target})
	}
	for _, m := range l.Mounts {
		_, held := rootmount.Enclosing(l.Mounts, m.Target)
		holds := slices.ContainsFunc(l.Mounts, func(other boundary.Mount) bool { return hostpath.Below(other.Target, m.Target) })
		held = held || hostpath.Below(m.Target, "/dev")
		if m.Fixed && !held && !holds {
			if copies := copiesOf(m.Source, m.Target); copies != nil {
				parts = append(parts, copies...)
				continue
			}
		}
		rest.Mounts = append(rest.Mounts, m)
		if !held {
			info, err := os.Stat(cmp.Or(m.Source, "/"))
			if err != nil {
				return "", l, err
			}
			parts = append(parts, part{path: m.Target, isDir: info.IsDir()})
		}
	}
	if err := keep(dir, parts); err != nil {
		return "", l, err
	}
	return dir + "/" + rootDir, rest, nil
}

// copiesOf returns the parts that copy source to target, or nil if it has to be mounted. It copies only a small file that
// anyone or the user may read, or a folder of a few such files and links.
func copiesOf(source, target string) []part {
	const block = 4096
	info, err := safefs.StatAt(unix.AT_FDCWD, source)
	switch {
	case err != nil || info.Mode&0o004 == 0 && int(info.UID) != os.Geteuid():
		return nil
	case info.Mode.IsRegular() && info.Mode&0o111 == 0 && info.Size <= largestCopy:
		p := part{path: target, source: source}
		if info.Settled() {
			p.version = fmt.Sprint(info.Inode, info.Size, info.Ctime)
		}
		return []part{p}
	case !info.Mode.IsDir() || info.Size > block: // A large folder is ruled out without being read.
		return nil
	}
	entries, err := os.ReadDir(source)
	if err != nil || len(entries) > mostInFolder || slices.ContainsFunc(entries, fs.DirEntry.IsDir) {
		return nil
	}
	parts := []part{{path: target, isDir: true}}
	for _, entry := range entries {
		from, to := source+"/"+entry.Name(), target+"/"+entry.Name()
		var more []part
		if entry.Type() != fs.ModeSymlink {
			more = copiesOf(from, to)
		} else if link, err := os.Readlink(from); err == nil {
			more = []part{{path: to, link: link}}
		}
		parts = append(parts, more...)
		if more == nil {
			return nil
		}
	}
	return parts
}

// keep brings the root up to date. It copies the files that have changed since the last start, or makes the root anew if
// anything else has changed.
func keep(dir string, parts []part) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	state, err := safefs.Open(dir)
	if err != nil {
		return err
	}
	defer state.Close()
	boot := []byte(safefs.Mounting(state) + "\n") // After a restart the root is made anew, since a loss of power may have emptied the copies.
	old, _ := state.ReadFile(listFile, 1<<20)     // Without a list, everything is made.
	old, same := bytes.CutPrefix(old, boot)
	had := strings.SplitAfter(string(old), "\n")
	list := boot
	same = same && len(had) == len(parts)+1 && !slices.ContainsFunc(parts, func(p part) bool {
		_, missing := safefs.StatAt(unix.AT_FDCWD, dir+"/"+rootDir+p.path)
		return missing != nil
	})
	var stale []part
	for i, p := range parts {
		shape := fmt.Sprintf("%q %q %q %v ", p.path, p.link, p.source, p.isDir)
		line := shape + p.version + "\n"
		same = same && strings.HasPrefix(had[i], shape)
		if same && p.source != "" && (p.version == "" || had[i] != line) {
			stale = append(stale, p)
		}
		list = append(list, line...)
	}
	if !same {
		stale = parts
		err = state.RemoveAll(listFile)
		if err == nil {
			err = state.RemoveAll(rootDir)
		}
	}
	for i := 0; i < len(stale) && err == nil; i++ {
		err = stale[i].make(state)
	}
	if err != nil {
		return errors.Join(err, state.RemoveAll(listFile))
	} else if len(stale) == 0 {
		return nil
	}
	return put(state, listFile, list)
}

func (p part) make(state *safefs.Dir) error {
	switch name := rootDir + p.path; {
	case p.isDir:
		return makeFolder(state, name)
	case p.link != "":
		if err := makeFolder(state, path.Dir(name)); err != nil {
			return err
		}
		return state.Symlink(p.link, name)
	case p.source == "":
		return put(state, name, nil)
	default:
		text, err := os.ReadFile(p.source)
		return cmp.Or(err, put(state, name, text))
	}
}

// put writes a file in dir. It never replaces a link.
func put(dir *safefs.Dir, name string, text []byte) error {
	if dir.Overwrite(name, text) {
		return nil
	}
	if err := makeFolder(dir, path.Dir(name)); err != nil {
		return err
	}
	file, err := dir.Create(name, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return cmp.Or(err, file.Chmod(0o644), file.Close())
}

// makeFolder makes a folder and its parents as a system has them, whatever the umask.
func makeFolder(dir *safefs.Dir, name string) error {
	if info, _ := dir.Stat(name); name == "." || info.Mode.IsDir() {
		return nil
	}
	if err := makeFolder(dir, path.Dir(name)); err != nil {
		return err
	}
	if err := dir.Mkdir(name, 0o755); err != nil {
		return err
	}
	return dir.Chmod(name, 0o755)
}

package safefs

import (
	"crypto/rand"
	"io/fs"

	"golang.org/x/sys/unix"
)

// An Entry is one name in a folder.
type Entry struct {
	Name string
	Info
	Allocated int64 // bytes on disk
	Links     uint64
	Err       error // why the rest is zero
}

// Names lists the folder, in no order.
func (d *Dir) Names() (names []string, err error) {
	err = d.each(".", func(_ int, base string, _ byte) { names = append(names, base) })
	return names, err
}

// List describes what is in the folder name, in no order. It may use the space of buffer.
func (d *Dir) List(name string, buffer []Entry) ([]Entry, error) {
	entries := buffer[:0]
	err := d.each(name, func(fd int, base string, _ byte) { entries = append(entries, describe(fd, base)) })
	return entries, err
}

// Skim is a quicker List, whose entries for regular files may have only their names.
func (d *Dir) Skim(name string, buffer []Entry) ([]Entry, error) {
	entries := buffer[:0]
	err := d.each(name, func(fd int, base string, kind byte) {
		if kind == unix.DT_REG {
			entries = append(entries, Entry{Name: base})
		} else {
			entries = append(entries, describe(fd, base))
		}
	})
	return entries, err
}

func describe(fd int, base string) Entry {
	var st unix.Stat_t
	if err := unix.Fstatat(fd, base, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return Entry{Name: base, Err: err}
	}
	return entryOf(base, &st)
}

func entryOf(name string, st *unix.Stat_t) Entry {
	return Entry{Name: name, Info: infoOf(st), Allocated: st.Blocks * 512, Links: uint64(st.Nlink)} //nolint:unconvert,nolintlint // it is narrower on arm64
}

// Glance is a much quicker List, whose entries need tell only folders and links from the rest.
func (d *Dir) Glance(name string) (entries []Entry, err error) {
	modes := [...]fs.FileMode{unix.DT_DIR: fs.ModeDir, unix.DT_LNK: fs.ModeSymlink, 255: 0}
	err = d.each(name, func(fd int, base string, kind byte) {
		if kind == unix.DT_UNKNOWN {
			entries = append(entries, describe(fd, base))
		} else {
			entries = append(entries, Entry{Name: base, Info: Info{Mode: modes[kind]}})
		}
	})
	return entries, err
}

// Usage is the disk space below d. It leaves out files that have a name elsewhere too, and what cannot be read.
func (d *Dir) Usage() (bytes int64) {
	names := map[uint64]uint64{}
	for folders := []string{"."}; len(folders) > 0; folders = folders[1:] {
		entries, _ := d.List(folders[0], nil)
		for _, e := range entries {
			if e.Mode.IsDir() {
				folders = append(folders, folders[0]+"/"+e.Name)
			} else if e.Links > 1 {
				names[e.Inode]++
				if names[e.Inode] < e.Links {
					continue
				}
			}
			bytes += e.Allocated
		}
	}
	return bytes
}

// RemoveAll removes name and all below it, read-only folders too, as in Go's module cache. Nothing
// else may be writing there.
func (d *Dir) RemoveAll(name string) error { return d.removeAll(name, nil, 0) }

func (d *Dir) removeAll(name string, top *Dir, depth int) error {
	const maxDepth = 100 // each level takes a descriptor, so a deeper folder is first moved to the top
	info, err := d.Stat(name)
	switch {
	case Absent(err):
		return nil
	case err != nil:
		return err
	case !info.Mode.IsDir():
		return d.Remove(name)
	case info.Mode&0o700 != 0o700:
		if err := d.Chmod(name, 0o700); err != nil {
			return err
		}
	}
	if depth == maxDepth {
		return d.Rename(name, top, rand.Text())
	}
	sub, err := d.Sub(name)
	if err != nil {
		return err
	}
	defer sub.Close()
	if top == nil {
		top = sub
	}
	for {
		children, err := sub.Names()
		if err != nil {
			return err
		} else if len(children) == 0 {
			return d.RemoveDir(name)
		}
		for _, child := range children {
			if err := sub.removeAll(child, top, depth+1); err != nil {
				return err
			}
		}
	}
}

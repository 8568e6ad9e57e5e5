package hostpath

import (
	"path/filepath"
	"slices"
	"sync"
)

// Writable is the set of the host's folders that a room can write, or once could: its project, and all that it has ever had
// mounted writable. The host must not run a program, obey a file of settings or follow a link that it finds there.
//
// A Writable never changes. The zero value holds the whole filesystem, so a caller that was given none trusts nothing.
type Writable struct{ set *folderSet }

type folderSet struct {
	folders []string
	// unsafe caches isUnsafe by path. A room cannot change what has been found safe, and under WSL each look may be slow.
	unsafe sync.Map
}

// NewWritable returns the set of exactly these folders, which are absolute and have no links in them. It ignores empty names.
func NewWritable(folders ...string) Writable {
	set := &folderSet{}
	for _, folder := range folders {
		if folder != "" && !slices.Contains(set.folders, folder) {
			set.folders = append(set.folders, folder)
		}
	}
	return Writable{set}
}

// With returns the set with more folders in it.
func (w Writable) With(folders ...string) Writable {
	more := NewWritable(append(w.Folders(), folders...)...)
	if len(more.set.folders) == len(w.Folders()) {
		return w // with its cache
	}
	return more
}

// Folders lists the set, in the order in which it was built.
func (w Writable) Folders() []string {
	if w.set == nil {
		return []string{"/"}
	}
	return slices.Clone(w.set.folders)
}

// Changeable reports whether a room could have chosen what is at an absolute path, because the path leads into the set or
// goes through a link in it.
func (w Writable) Changeable(path string) bool {
	return w.FirstLink(path) != "" || WithinAny(Real(path), w.Folders())
}

// FirstLink returns a link on the way to an absolute path that a room could have made, or "" if there is none.
func (w Writable) FirstLink(path string) string { return firstLinkIn(w.Folders(), path, 0) }

// Rewriter returns a folder of the set through which a room could change something at or below an absolute path, now or once
// that exists. It returns "" if there is none.
func (w Writable) Rewriter(path string) string {
	destination := Destination(path)
	for _, folder := range w.Folders() {
		if Overlap(destination, folder) || firstLinkIn([]string{folder}, path, 0) != "" {
			return folder
		}
	}
	return ""
}

// isUnsafe reports whether a path is relative, or a room could decide what is there, now or later. The folders that this
// process has inherited count as well.
func (w Writable) isUnsafe(path string) bool {
	if w.set == nil || !filepath.IsAbs(path) {
		return true
	}
	if unsafe, known := w.set.unsafe.Load(path); known {
		return unsafe.(bool)
	}
	all := w.WithInherited()
	unsafe := all.Changeable(path) || WithinAny(Destination(path), all.Folders())
	w.set.unsafe.Store(path, unsafe)
	return unsafe
}

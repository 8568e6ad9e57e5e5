// Package relpath works on clean, slash-separated paths relative to the top of a project, and on sets of them. The top itself
// is ".". Nothing here touches a file.
package relpath

import (
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// Join is path.Join for a clean folder and name, and far quicker.
func Join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

// Parent is path.Dir for a clean path, and far quicker.
func Parent(name string) string {
	if i := strings.LastIndexByte(name, '/'); i > 0 {
		return name[:i]
	}
	return "."
}

// AddParents adds each folder above name to a set.
func AddParents(set map[string]bool, name string) {
	for dir := Parent(name); dir != "." && !set[dir]; dir = Parent(dir) {
		set[dir] = true
	}
}

// IsCovered reports whether name or a folder above it is in a set.
func IsCovered(set map[string]bool, name string) bool {
	for ; len(set) > 0 && name != "."; name = Parent(name) {
		if set[name] {
			return true
		}
	}
	return false
}

// HasPart reports whether any element of name is one of parts.
func HasPart(name string, parts []string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if slices.Contains(parts, part) {
			return true
		}
	}
	return false
}

// IsSelected reports whether name is at or below one of paths. No paths at all select everything.
func IsSelected(paths []string, name string) bool {
	return len(paths) == 0 || hostpath.WithinAny(name, paths)
}

// WithPrefix returns a new list with prefix in front of each name.
func WithPrefix(prefix string, names []string) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = prefix + name
	}
	return all
}

// KeepOutermost drops from a set the paths that are below another.
func KeepOutermost(set map[string]bool) map[string]bool {
	for name := range set {
		if IsCovered(set, Parent(name)) {
			delete(set, name)
		}
	}
	return set
}

// Limits on what a scan reads.
const (
	MaxPath       = 4000
	MaxIgnoreFile = 1 << 20
)

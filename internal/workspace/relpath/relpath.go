package relpath

import (
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// Join and parent are path.Join and path.Dir for paths that are clean already, and far quicker.
func Join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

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

func HasPart(name string, parts []string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if slices.Contains(parts, part) {
			return true
		}
	}
	return false
}

func IsSelected(paths []string, name string) bool {
	return len(paths) == 0 || hostpath.WithinAny(name, paths)
}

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

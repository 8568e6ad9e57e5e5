package workspace

import (
	"slices"
	"strings"
)

// join and parent are path.Join and path.Dir for paths that are clean already, and far quicker.
func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

func parent(name string) string {
	if i := strings.LastIndexByte(name, '/'); i > 0 {
		return name[:i]
	}
	return "."
}

// addParents adds each folder above name to a set.
func addParents(set map[string]bool, name string) {
	for dir := parent(name); dir != "." && !set[dir]; dir = parent(dir) {
		set[dir] = true
	}
}

// covered reports whether name or a folder above it is in a set.
func covered(set map[string]bool, name string) bool {
	for ; len(set) > 0 && name != "."; name = parent(name) {
		if set[name] {
			return true
		}
	}
	return false
}

func hasPart(name string, parts []string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if slices.Contains(parts, part) {
			return true
		}
	}
	return false
}

package hostpath

import (
	"slices"
	"strings"
)

// Within reports whether path is dir or lies below it. It compares clean, slash-separated paths as text, so the caller resolves
// links first. Everything is within ".", and nothing is within "".
func Within(path, dir string) bool {
	if dir == "." {
		return true
	}
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir[len(dir)-1] == '/')
}

// Below reports whether path is Within dir and is not dir itself.
func Below(path, dir string) bool { return path != dir && Within(path, dir) }

// WithinAny reports whether path is Within one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Overlap reports whether either path is Within the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

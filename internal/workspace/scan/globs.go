package scan

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace/relpath"
)

// Includes are the globs with which the user has named files that would otherwise stay out.
type Includes []string

// Covers reports whether a glob matches a path or a folder above it.
func (globs Includes) Covers(name string) bool {
	for ; len(globs) > 0 && name != "."; name = relpath.Parent(name) {
		if MatchesAny(globs, name) {
			return true
		}
	}
	return false
}

// Names reports whether a glob matches a path by its own name, and not merely as one of all the files in a folder.
// That is what it takes to bring in a secret. A folder of secrets that is named comes whole.
func (globs Includes) Names(name string) bool {
	for ; len(globs) > 0 && name != "." && HasSecretName(name, false); name = relpath.Parent(name) {
		if slices.ContainsFunc(globs, func(glob string) bool {
			return strings.Trim(path.Base(glob), "*") != "" && doublestar.MatchUnvalidated(glob, name)
		}) {
			return true
		}
	}
	return false
}

// ReachInto reports whether a glob could match something below a folder.
func (globs Includes) ReachInto(dir string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		fixed, rest := doublestar.SplitPattern(glob)
		if hostpath.Within(fixed, dir) {
			return true
		}
		goesDeeper := strings.Contains(rest, "/") || strings.Contains(rest, "**")
		return goesDeeper && hostpath.Within(dir, fixed)
	})
}

// MatchesAny reports whether any of the globs matches a path.
func MatchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

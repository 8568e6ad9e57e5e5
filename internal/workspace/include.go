package workspace

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/hostpath"
)

// includes are the globs with which the user has named files that would otherwise stay out.
type includes []string

// covers reports whether a glob matches a path or a folder above it.
func (globs includes) covers(name string) bool {
	for ; len(globs) > 0 && name != "."; name = parent(name) {
		if MatchesAny(globs, name) {
			return true
		}
	}
	return false
}

// names reports whether a glob matches a path by its own name, and not merely as one of all the files in a folder.
// That is what it takes to bring in a secret. A folder of secrets that is named comes whole.
func (globs includes) names(name string) bool {
	for ; len(globs) > 0 && name != "." && hasSecretName(name, false); name = parent(name) {
		if slices.ContainsFunc(globs, func(glob string) bool {
			return strings.Trim(path.Base(glob), "*") != "" && doublestar.MatchUnvalidated(glob, name)
		}) {
			return true
		}
	}
	return false
}

// reachInto reports whether a glob could match something below a folder.
func (globs includes) reachInto(dir string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		fixed, rest := doublestar.SplitPattern(glob)
		return hostpath.Overlap(fixed, dir) && (strings.Contains(rest, "/") || strings.Contains(rest, "**"))
	})
}

// noteHandedOver records the applied files whose whole content is the room's own, among those that could be kept from it later.
func (w *Workspace) noteHandedOver(steps []*step) {
	for _, s := range steps {
		ownBase := s.from.Kind == absent || s.from == w.HandedOver[s.Path] || s.from == w.Git.Committed[s.Path].File
		if !ownBase || !s.to.Kind.isFile() || !s.After.Kind.isFile() {
			continue
		}
		if _, again := w.HandedOver[s.Path]; again || s.change.forced || w.Git.Filters || hasSecretName(s.Path, false) || w.ignores(s.Path) {
			ensure(&w.HandedOver)
			w.HandedOver[s.Path] = s.to
		}
	}
}

// isRoomsOwn reports whether the project's file is still as this room made it, like a test key or a note that was applied.
func (w *Workspace) isRoomsOwn(name string) bool {
	file, handedOver := w.HandedOver[name]
	if !handedOver {
		return false
	}
	same, _, _ := holds(w.host, name, file, noInfo)
	return same
}

// forgetHandedOver drops the files that the user has changed since, and those that come in anyway.
func (s *screener) forgetHandedOver() {
	maps.DeleteFunc(s.HandedOver, func(name string, _ content) bool {
		_, onlyCommitted := s.Git.Committed[name]
		return !onlyCommitted && (s.Git.Tracked[name] || !s.isRoomsOwn(name))
	})
}

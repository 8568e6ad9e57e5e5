package store

import (
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
)

// IgnoredInRoom reports whether the room's rules match a path, or for a folder whatever is put in it.
func IgnoredInRoom(w *Workspace, name string) bool { return IgnoredBy(w, w.View(), name) }

// IgnoredBy is IgnoredInRoom with the ignore files of the given side, the room's or the project's.
func IgnoredBy(w *Workspace, side safefs.Reader, name string) bool {
	info, err := w.View().Stat(name)
	if err != nil {
		info, _ = w.Host.Stat(name)
	}
	return w.Git.Ignores(side, name, info.Mode.IsDir())
}

// Ignores reports whether the rules in a tree match a path, or for a folder whatever is put in it.
func (g *GitState) Ignores(root safefs.Reader, name string, isFolder bool) bool {
	if isFolder {
		name += "/\x01" // a name that only a wildcard matches
	}
	rules, dir := git.IgnoreRules{}.With(".", g.Excludes), "."
	for part := range strings.SplitSeq(name, "/") {
		if g.Submodules[dir] {
			rules = nil
		}
		if file, err := root.ReadFile(relpath.Join(dir, scan.IgnoreFile), relpath.MaxIgnoreFile); err == nil {
			rules = rules.With(dir, string(file))
		}
		dir = relpath.Join(dir, part)
		if rules.Match(dir, dir != name) {
			return true
		}
	}
	return false
}

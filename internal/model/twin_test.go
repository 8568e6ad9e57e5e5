//go:build linux

package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// merge has plain git merge two trees in the twin repository, and reports whether that was free of conflicts.
func (w *world) merge(base, ours, theirs tree) (tree, bool) {
	switch {
	case maps.Equal(base, ours):
		return theirs, true
	case maps.Equal(base, theirs):
		return ours, true
	}
	cmd := w.user.Command("sh", "-ec", `
		cd ..
		[ -d twin ] || git init -q --bare --template= twin
		cd twin
		git -c core.fsync=none -c fastimport.unpackLimit=0 fast-import --quiet --force
		merged=$(git -c merge.directoryRenames=false merge-tree --write-tree ours theirs)
		git grep --threads=1 '' "$merged" || [ $? = 1 ]`)
	cmd.Stdin = strings.NewReader(importable("base", "", base) + importable("ours", "base", ours) + importable("theirs", "base", theirs))
	result := w.user.Finish(cmd)
	if result.Stderr != "" || result.Status > 1 {
		w.t.Fatalf("the twin cannot merge: %+v", result)
	}
	merged := tree{}
	for line := range strings.Lines(result.Stdout) {
		_, match, _ := strings.Cut(line, ":")
		merged.addMatch(match)
	}
	return merged, result.Status == 0
}

// importable spells out a branch of one commit for git fast-import.
func importable(branch, parent string, files tree) string {
	var stream strings.Builder
	fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter Twin <twin@example.com> 0 +0000\ndata 0\n", branch)
	if parent != "" {
		fmt.Fprintf(&stream, "from refs/heads/%s\ndeleteall\n", parent)
	}
	for path, content := range files {
		fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", path, len(content), content)
	}
	return stream.String()
}

// rebase picks the last count commits of a history onto another, and drops those that become empty.
func (w *world) rebase(from history, count int, onto history) (history, bool) {
	first := len(from) - count
	if id := from[first-1].ID; id == onto.head().ID {
		return from, true
	}
	rebased := slices.Clone(onto)
	for i := first; i < len(from); i++ {
		files, clean := w.merge(from[i-1].Files, rebased.head().Files, from[i].Files)
		if !clean { // unless all that they do together is there already, as after a squash
			files, clean = w.merge(from[first-1].Files, onto.head().Files, from.head().Files)
			return onto, clean && maps.Equal(files, onto.head().Files)
		}
		if !maps.Equal(files, rebased.head().Files) {
			rebased = append(rebased, commit{Subject: from[i].Subject, Files: files})
		}
	}
	return rebased, true
}

// replay predicts the room's work on top of the project as it is. That is what a start and a sync make of the room, and
// what an apply makes of the project. It also names what conflicts, if anything does.
func (w *world) replay() (replayed state, conflict string) {
	replayed = state{Branch: w.project.Branch, Files: w.project.Files}
	var clean bool
	if replayed.Log, clean = w.rebase(w.room.Log, w.room.commits, w.project.Log); !clean {
		return state{}, "commits conflict"
	}
	if w.mode == "direct" {
		return replayed, ""
	}
	if replayed.Files, clean = w.merge(w.room.base.files, w.project.Files, w.room.Files); !clean {
		return state{}, "files conflict"
	}
	return replayed, ""
}

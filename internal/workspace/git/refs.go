package git

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/xmaps"
)

// Under these prefixes, history.WithStashes gives names to commits that git keeps without a ref.
const (
	OlderStashes = "refs/stashes/"
	WorkTreeRefs = "refs/worktrees/"
)

// The spelling of refs, and a limit on reading them.
const (
	SymbolicPrefix = "ref: "
	BranchPrefix   = "refs/heads/"
	AppliedRefs    = "refs/room/applied/" // keeps the room's own commits once the project has what they come to
	MaxRefs        = 64 << 20             // bytes of packed-refs
)

// ResolveHead gives the commit of a HEAD, or "" on an unborn branch.
func ResolveHead(head string, refs map[string]string) string {
	const deepest = 5 // as git follows symbolic refs
	for range deepest {
		if branch, ok := strings.CutPrefix(head, SymbolicPrefix); ok {
			head = refs[branch]
		}
	}
	return head
}

// BranchOf gives the ref that a HEAD is on, or "".
func BranchOf(head string) string {
	if branch, ok := strings.CutPrefix(head, SymbolicPrefix); ok {
		return branch
	}
	return ""
}

// SameBranch reports whether two HEADs are on one branch, or both on none.
func SameBranch(a, b string) bool { return a == b || IsObjectName(a) && IsObjectName(b) }

// ShortRef names a HEAD, a branch or a commit for people.
func ShortRef(ref string) string {
	if IsObjectName(ref) {
		return ref[:12]
	}
	return strings.TrimPrefix(strings.TrimPrefix(ref, SymbolicPrefix), BranchPrefix)
}

// IsObjectName reports whether s is a full SHA-1 or SHA-256 object name.
func IsObjectName(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// IsRefValue reports whether s is what a ref's file may hold: an object name, or the name of another ref.
func IsRefValue(s string) bool {
	return IsObjectName(s) || strings.HasPrefix(s, SymbolicPrefix+"refs/")
}

// CommitsOf returns those of names that are object names. It leaves out, for example, the empty tip of an unborn branch. It
// edits names in place.
func CommitsOf(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !IsObjectName(name) })
}

// IsPushed reports whether a remote's branch is at a commit.
func IsPushed(commit string, refs map[string]string) bool {
	for name, tip := range refs {
		if tip == commit && strings.HasPrefix(name, "refs/remotes/") {
			return true
		}
	}
	return false
}

// WriteRefs changes a .git's refs from old to next, in which "" means none.
func WriteRefs(git Writer, old, next map[string]string) error {
	if maps.Equal(old, next) {
		return nil
	}
	var packed []byte
	names := xmaps.SortedKeys(next)
	for _, name := range names {
		if IsObjectName(next[name]) {
			packed = fmt.Appendf(packed, "%s %s\n", next[name], name)
		}
	}
	if err := git.WriteFile("packed-refs", packed); err != nil {
		return err
	}
	for _, name := range names {
		var err error
		switch value := next[name]; {
		case value == old[name]:
		case strings.HasPrefix(value, SymbolicPrefix):
			err = git.WriteFile(name, []byte(value+"\n"))
		case old[name] != "":
			err = git.Remove(name) // a loose ref would shadow the packed one
		}
		if err != nil && !safefs.Absent(err) {
			return err
		}
	}
	return nil
}

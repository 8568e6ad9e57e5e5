package git

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/xmaps"
)

// IsPushed reports whether a remote's branch is at a commit.
func IsPushed(commit string, refs map[string]string) bool {
	for name, tip := range refs {
		if tip == commit && strings.HasPrefix(name, "refs/remotes/") {
			return true
		}
	}
	return false
}

// Under these prefixes, withStashes gives names to commits that git keeps without a ref.
const (
	OlderStashes = "refs/stashes/"
	WorkTreeRefs = "refs/worktrees/"
)

const (
	SymbolicPrefix = "ref: "
	BranchPrefix   = "refs/heads/"
	AppliedRefs    = "refs/room/applied/"
	MaxRefs        = 64 << 20 // bytes of packed-refs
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

func IsObjectName(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// An unreadableError is why a repository of the room's cannot be read, with the next step.
type unreadableError struct{ cause, fix string }

func (u unreadableError) Error() string { return u.cause + "; " + u.fix }

// Is makes each an errUnreadable.
func (unreadableError) Is(target error) bool { return target == error(ErrUnreadable) }

var ErrReftable = DelayError{unreadableError{"its .git has become a reftable, which room cannot read", "run git refs migrate --ref-format=files in the room"}}

func Damaged(file string) error {
	return DelayError{unreadableError{fmt.Sprintf("its .git cannot be read, for a fault in %.200q", file), "mend that in the room, or delete its .git there to get a new one and lose its commits"}}
}

// Unwrap lets errors.Is see the cause of a delay.
func (d DelayError) Unwrap() error { return d.error }

func IsRefValue(s string) bool {
	return IsObjectName(s) || strings.HasPrefix(s, SymbolicPrefix+"refs/")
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

// CommitsOf leaves out what names no commit, such as the tip of an unborn branch.
func CommitsOf(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !IsObjectName(name) })
}

// A DelayError is why the room's git cannot follow the project's yet.
type DelayError struct{ error }

var ErrUnreadable = DelayError{errors.New("its .git cannot be read; delete that in the room to get a new one")}

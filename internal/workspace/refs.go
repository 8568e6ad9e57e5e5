package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// pushed reports whether a remote's branch is at a commit.
func pushed(commit string, refs map[string]string) bool {
	for name, tip := range refs {
		if tip == commit && strings.HasPrefix(name, "refs/remotes/") {
			return true
		}
	}
	return false
}

const olderStashes = "refs/stashes/"

// withStashes gives each entry of the stash below the top one a ref of its own.
func (w *Workspace) withStashes(r repo, refs map[string]string) map[string]string {
	log, _ := w.tree.ReadFile(w.gitOf(r)+"/logs/refs/stash", maxIgnoreFile) // there may be none
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	for i, line := range lines[:len(lines)-1] {
		if fields := strings.Fields(line); len(fields) > 1 && isObjectName(fields[1]) {
			refs[fmt.Sprint(olderStashes, len(lines)-1-i)] = fields[1]
		}
	}
	return refs
}

const (
	symbolic    = "ref: "
	branches    = "refs/heads/"
	appliedRefs = "refs/room/applied/"
	maxRefs     = 64 << 20 // bytes of packed-refs
)

// resolve gives the commit of a HEAD, or "" on an unborn branch.
func resolve(head string, refs map[string]string) string {
	if branch, ok := strings.CutPrefix(head, symbolic); ok {
		return refs[branch]
	}
	return head
}

// branchOf gives the ref that a HEAD is on, or "".
func branchOf(head string) string {
	if branch, ok := strings.CutPrefix(head, symbolic); ok {
		return branch
	}
	return ""
}

// sameBranch reports whether two HEADs are on one branch, or both on none.
func sameBranch(a, b string) bool { return a == b || isObjectName(a) && isObjectName(b) }

// shortRef names a HEAD, a branch or a commit for people.
func shortRef(ref string) string {
	if isObjectName(ref) {
		return ref[:12]
	}
	return strings.TrimPrefix(strings.TrimPrefix(ref, symbolic), branches)
}

func isObjectName(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// roomRefs reads the room's HEAD and refs as text. Of all that it returns, only object names are given to git.
func (w *Workspace) roomRefs(ctx context.Context, r repo) (head string, refs map[string]string, err error) {
	git, err := w.tree.Sub(w.gitOf(r))
	if err != nil {
		return "", nil, errUnreadable
	}
	defer git.Close()
	line := func(name string) (string, error) {
		data, err := git.ReadFile(name, maxPath)
		return strings.TrimSpace(string(data)), err
	}
	if head, err = line("HEAD"); err != nil {
		return "", nil, errUnreadable
	}
	refs = map[string]string{}
	packed, err := git.ReadFile("packed-refs", maxRefs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, errUnreadable
	}
	for record := range strings.SplitSeq(string(packed), "\n") {
		if value, name, _ := strings.Cut(record, " "); isObjectName(value) && strings.HasPrefix(name, "refs/") && fs.ValidPath(name) {
			refs[name] = value
		}
	}
	loose, err := scanAll(ctx, git, "refs")
	if err != nil {
		return "", nil, err
	} else if len(loose.unread) > 0 {
		return "", nil, errUnreadable
	}
	for name, it := range loose.items {
		if !it.Mode.IsRegular() || strings.HasSuffix(name, ".lock") {
			continue
		}
		if refs[name], err = line(name); err != nil {
			return "", nil, errUnreadable
		}
	}
	return head, refs, nil
}

// writeRefs changes a .git's refs from old to next, in which "" means none.
func writeRefs(git *safefs.Dir, old, next map[string]string) error {
	if maps.Equal(old, next) {
		return nil
	}
	var packed []byte
	names := sortedKeys(next)
	for _, name := range names {
		if isObjectName(next[name]) {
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
		case strings.HasPrefix(value, symbolic):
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

// stranded lists the room's stash, branches and tags that are at a commit of its own which is neither checked out nor pushed.
func (r repo) stranded(head string, refs map[string]string) []string {
	safe := map[string]bool{resolve(head, refs): true}
	for name, tip := range refs {
		if strings.HasPrefix(name, appliedRefs) || strings.HasPrefix(name, "refs/remotes/") {
			safe[tip] = true
		}
	}
	return slices.DeleteFunc(sortedKeys(refs), func(name string) bool {
		tip := refs[name]
		return name != "refs/stash" && !strings.HasPrefix(name, olderStashes) && !Within(name, "refs/heads") && !Within(name, "refs/tags") || safe[tip] || !r.isNew(tip) || r.Exported[tip]
	})
}

package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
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

// Under these prefixes, withStashes gives names to commits that git keeps without a ref.
const (
	olderStashes = "refs/stashes/"
	workTreeRefs = "refs/worktrees/"
)

// withStashes gives a ref of its own to each entry of the stash below the top one, and to each detached work tree.
func (w *Workspace) withStashes(r repo, refs map[string]string) map[string]string {
	log, _ := w.tree.ReadFile(w.gitOf(r)+"/logs/refs/stash", maxIgnoreFile) // there may be none
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	for i, line := range lines[:len(lines)-1] {
		if fields := strings.Fields(line); len(fields) > 1 && isObjectName(fields[1]) {
			refs[fmt.Sprint(olderStashes, len(lines)-1-i)] = fields[1]
		}
	}
	for _, rebase := range []string{"/rebase-merge", "/rebase-apply"} {
		if autostash := readLine(w.tree, w.gitOf(r)+rebase+"/autostash"); isObjectName(autostash) {
			refs[olderStashes+"autostash"] = autostash
		}
	}
	return w.withWorkTrees(r, refs)
}

const (
	symbolic    = "ref: "
	branches    = "refs/heads/"
	appliedRefs = "refs/room/applied/"
	maxRefs     = 64 << 20 // bytes of packed-refs
)

// resolve gives the commit of a HEAD, or "" on an unborn branch.
func resolve(head string, refs map[string]string) string {
	const deepest = 5 // as git follows symbolic refs
	for range deepest {
		if branch, ok := strings.CutPrefix(head, symbolic); ok {
			head = refs[branch]
		}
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

// An unreadable is why a repository of the room's cannot be read, with the next step.
type unreadable struct{ cause, fix string }

func (u unreadable) Error() string { return u.cause + "; " + u.fix }

// Is makes each an errUnreadable.
func (unreadable) Is(target error) bool { return target == error(errUnreadable) }

var errReftable = delay{unreadable{"its .git has become a reftable, which room cannot read", "run git refs migrate --ref-format=files in the room"}}

func damagedGit(file string) error {
	return delay{unreadable{fmt.Sprintf("its .git cannot be read, for a fault in %.200q", file), "mend that in the room, or delete its .git there to get a new one and lose its commits"}}
}

// Unwrap lets errors.Is see the cause of a delay.
func (d delay) Unwrap() error { return d.error }

func isRefValue(s string) bool { return isObjectName(s) || strings.HasPrefix(s, symbolic+"refs/") }

// roomRefs reads the room's HEAD and refs as text. Of all that it returns, only object names are given to git.
// It fails for a repository in which git could find commits that these do not lead to.
func (w *Workspace) roomRefs(ctx context.Context, r repo) (head string, refs map[string]string, err error) {
	git, err := w.tree.Sub(w.gitOf(r))
	if err != nil {
		return "", nil, damagedGit(r.dotGit())
	}
	defer git.Close()
	damaged := func(name string) error { return damagedGit(w.gitOf(r) + "/" + name) }
	if head = readLine(git, "HEAD"); head == symbolic+branches+".invalid" { // which a reftable keeps there for older gits
		return "", nil, errReftable
	} else if !isRefValue(head) {
		return "", nil, damaged("HEAD")
	}
	if _, err := git.Stat("commondir"); err == nil {
		return "", nil, damaged("commondir")
	}
	refs = map[string]string{}
	packed, err := git.ReadFile("packed-refs", maxRefs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, damaged("packed-refs")
	}
	for record := range strings.SplitSeq(string(packed), "\n") {
		if value, name, _ := strings.Cut(record, " "); isObjectName(value) && strings.HasPrefix(name, "refs/") && fs.ValidPath(strings.ToValidUTF8(name, "_")) {
			refs[name] = value
		} else if record != "" && record[0] != '#' && record[0] != '^' {
			return "", nil, damaged("packed-refs")
		}
	}
	if info, _ := git.Stat("refs"); !info.Mode.IsDir() {
		return "", nil, damaged("refs")
	}
	loose, err := scanAll(ctx, git, "refs")
	if err != nil {
		return "", nil, err
	} else if len(loose.unread) > 0 {
		return "", nil, damaged(sortedKeys(loose.unread)[0])
	}
	for name, it := range loose.items {
		if it.Mode.IsDir() || strings.HasSuffix(name, ".lock") || strings.Contains(name, "/.") { // git passes over these
			continue
		}
		if value := readLine(git, name); isRefValue(value) {
			refs[name] = value
		} else if _, err := git.Stat(name); !safefs.Absent(err) || !w.config.Running {
			return "", nil, damaged(name)
		}
	}
	return head, refs, nil
}

// refsProblem says why a review lacks the commits of a repository whose refs cannot be read. It gives nothing
// if the room has removed that repository.
func (w *Workspace) refsProblem(r repo, err error) []string {
	if !w.hasObjects(r) {
		return nil
	}
	return []string{r.about("any commits of the room's are left behind, because " + err.Error())}
}

// writeRefs changes a .git's refs from old to next, in which "" means none.
func writeRefs(git gitWriter, old, next map[string]string) error {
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
		return name != "refs/stash" && !strings.HasPrefix(name, olderStashes) && !strings.HasPrefix(name, workTreeRefs) && !hostpath.Within(name, "refs/heads") && !hostpath.Within(name, "refs/tags") || safe[tip] || !r.isNew(tip) || r.Exported[tip]
	})
}

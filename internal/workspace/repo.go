package workspace

import (
	"context"
	"crypto/sha1"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// gitState is a repository of the project's as the room last took it.
type gitState struct {
	Head      string
	Refs      map[string]string
	HashSize  int
	Staged    map[string]string // where its index differed from its HEAD: "MODE ID", or "" for a deletion
	Tips      map[string]bool   // every commit that has been at the end of one of its refs
	Delivered map[string]bool   // the room's commits that it has been given, under these names or others
	Offered   map[string]bool   // those that are still to be applied though it may have them, after an export or an undo
	Exported  map[string]bool   // those that an export has saved

	// The base moves on from Head when an apply gives the project commits, and when the room takes the project's itself.
	Last   string // the project's commit that is then the base
	Agreed string // the room's commit that an apply has turned into that one
	Onto   string // the project's commit onto which a sync has begun to rebase the room

	// The top repository's alone, and they cover its submodules.
	Fingerprint string
	Narrow      bool // the refs are those of SyncOptions.OnlyReachable
	Tracked     map[string]bool
	Submodules  map[string]bool
	Excludes    string
	Committed   map[string]committedFile // the paths that come only as committed
	Uncommitted map[string]bool          // such paths that are only staged, and so count as untracked
	Filters     bool                     // the user has a filter that may decrypt
	Judged      bool                     // a whole sync has gone by the last three and by the manifest's globs; until then, the room may have files that it should not
}

// A repo is the project's repository or one of its submodules, with the room's twin of it.
type repo struct {
	Project
	*gitState
	at string // where in the project: "", or a path and a slash
}

// repos lists the top repository, then the submodules.
func (w *Workspace) repos() []repo {
	if w.project.gitDir == "" {
		return nil
	}
	repos := []repo{{w.project, &w.Git, ""}}
	for _, name := range sortedKeys(w.Subs) {
		sub, ok := w.project.submodule(name)
		if !ok {
			sub = Project{Root: filepath.Join(w.project.Root, name)}
		}
		repos = append(repos, repo{sub, w.Subs[name], name + "/"})
	}
	return repos
}

func (w *Workspace) repoAt(at string) (repo, bool) {
	for _, r := range w.repos() {
		if r.at == at {
			return r, r.gitDir != ""
		}
	}
	return repo{}, false
}

// eachRepo calls f with the paths that are in each repository, relative to it, a command line's worth at a time.
func (w *Workspace) eachRepo(paths []string, f func(r repo, paths []string) error) error {
	const perCall = 400
	for _, r := range w.repos() {
		var inside []string
		for _, name := range paths {
			if rest, ok := strings.CutPrefix(name, r.at); ok {
				inside = append(inside, rest)
			} else if hostpath.Within(r.name(), name) {
				inside = append(inside, ".")
			}
		}
		for chunk := range slices.Chunk(inside, perCall) {
			if r.gitDir != "" {
				if err := f(r, chunk); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r repo) name() string   { return strings.TrimSuffix(r.at, "/") }
func (r repo) dotGit() string { return r.at + ".git" }
func (r repo) hashSize() int  { return max(r.HashSize, sha1.Size) }
func (r repo) tip() string    { return resolve(r.Head, r.Refs) }

// about says which submodule a message is about, if any.
func (r repo) about(text string) string {
	if r.at == "" {
		return text
	}
	return "in " + r.name() + ", " + text
}

// isNew reports whether a commit of the room's may be one that the project has never had.
func (r repo) isNew(tip string) bool {
	return isObjectName(tip) && (!r.Tips[tip] || r.Offered[tip]) && !r.Delivered[tip]
}

// delivered makes a commit of the room's the base, now that the project has it as another or the same.
func (r repo) delivered(commit, as string) {
	mark(&r.Delivered, commit)
	mark(&r.Delivered, as)
	delete(r.Offered, commit)
	delete(r.Offered, as)
	r.Last, r.Agreed = as, commit
}

// gitOf says where in the tree a repository of the room's is. Git moves a submodule's before it moves or removes the submodule.
func (w *Workspace) gitOf(r repo) string {
	if info, _ := w.tree.Stat(r.dotGit()); r.at != "" && !info.Mode.IsDir() {
		if info, _ := w.tree.Stat(".git/modules/" + r.name()); info.Mode.IsDir() {
			return ".git/modules/" + r.name()
		}
	}
	return r.dotGit()
}

// valueOf gives the commit that a ref is at, or "".
func (r repo) valueOf(ctx context.Context, ref string) string {
	value, _ := r.lookUp(ctx, ref) // it may not exist
	return value
}

func (r repo) lookUp(ctx context.Context, ref string) (string, error) {
	return r.git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", ref)
}

// checkedOut lists the branches that some work tree of the repository is on.
func (r repo) checkedOut(ctx context.Context) map[string]bool {
	list, _ := r.git(ctx, "worktree", "list", "--porcelain") // git refuses nothing later for the lack of it
	found := map[string]bool{}
	for line := range strings.SplitSeq(list, "\n") {
		if ref, ok := strings.CutPrefix(line, "branch "); ok {
			found[ref] = true
		}
	}
	return found
}

// merged reports whether a commit is in the history of what the project has checked out.
func (r repo) merged(ctx context.Context, commit string) bool {
	return r.gitDir != "" && isObjectName(commit) && r.gitCommand(ctx, "merge-base", "--is-ancestor", commit, "HEAD").Run() == nil
}

// midOperation reports whether the project's repository is in a merge, a rebase or the like.
func (r repo) midOperation() bool {
	git, err := safefs.Open(r.gitDir)
	if err != nil {
		return false
	}
	defer git.Close()
	return midOperation(git)
}

func midOperation(git *safefs.Dir) bool {
	return slices.ContainsFunc([]string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply"}, func(name string) bool {
		_, err := git.Stat(name)
		return err == nil
	})
}

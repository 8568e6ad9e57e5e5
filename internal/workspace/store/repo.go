package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/xmaps"
)

// GitState is a repository of the project's as the room last took it.
type GitState struct {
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
	Committed   map[string]CommittedFile // the paths that come only as committed
	Uncommitted map[string]bool          // such paths that are only staged, and so count as untracked
	Filters     bool                     // the user has a filter that may decrypt
	Judged      bool                     // a whole sync has gone by the last three and by the manifest's globs; until then, the room may have files that it should not
}

// A Repo is the project's repository or one of its submodules, with the room's twin of it.
type Repo struct {
	git.Project
	*GitState
	At string // where in the project: "", or a path and a slash
}

// Repos lists the top repository, then the submodules.
func (w *Workspace) Repos() []Repo {
	if w.Project.GitDir == "" {
		return nil
	}
	repos := []Repo{{w.Project, &w.Git, ""}}
	for _, name := range xmaps.SortedKeys(w.Subs) {
		sub, ok := w.Project.Submodule(name)
		if !ok {
			sub = git.Project{Root: filepath.Join(w.Project.Root, name), Writable: w.Project.Writable}
		}
		repos = append(repos, Repo{sub, w.Subs[name], name + "/"})
	}
	return repos
}

func (w *Workspace) RepoAt(at string) (Repo, bool) {
	for _, r := range w.Repos() {
		if r.At == at {
			return r, r.GitDir != ""
		}
	}
	return Repo{}, false
}

// EachRepo calls f with the paths that are in each repository, relative to it, a command line's worth at a time.
func (w *Workspace) EachRepo(paths []string, f func(r Repo, paths []string) error) error {
	const perCall = 400
	for _, r := range w.Repos() {
		var inside []string
		for _, name := range paths {
			if rest, ok := strings.CutPrefix(name, r.At); ok {
				inside = append(inside, rest)
			} else if hostpath.Within(r.Name(), name) {
				inside = append(inside, ".")
			}
		}
		for chunk := range slices.Chunk(inside, perCall) {
			if r.GitDir != "" {
				if err := f(r, chunk); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r Repo) Name() string { return strings.TrimSuffix(r.At, "/") }

func (r Repo) DotGit() string { return r.At + ".git" }

func (r Repo) IDSize() int { return max(r.HashSize, sha1.Size) }

func (r Repo) Tip() string { return git.ResolveHead(r.Head, r.Refs) }

// MessagePrefix says which submodule a message is about, if any.
func (r Repo) MessagePrefix(text string) string {
	if r.At == "" {
		return text
	}
	return "in " + r.Name() + ", " + text
}

// IsNew reports whether a commit of the room's may be one that the project has never had.
func (r Repo) IsNew(tip string) bool {
	return git.IsObjectName(tip) && (!r.Tips[tip] || r.Offered[tip]) && !r.Delivered[tip]
}

// NoteDelivered makes a commit of the room's the base, now that the project has it as another or the same.
func (r Repo) NoteDelivered(commit, as string) {
	xmaps.Mark(&r.Delivered, commit)
	xmaps.Mark(&r.Delivered, as)
	delete(r.Offered, commit)
	delete(r.Offered, as)
	r.Last, r.Agreed = as, commit
}

// GitDirOf says where in the tree a repository of the room's is. Git moves a submodule's before it moves or removes the submodule.
func (w *Workspace) GitDirOf(r Repo) string {
	if info, _ := w.Tree.Stat(r.DotGit()); r.At != "" && !info.Mode.IsDir() {
		if info, _ := w.Tree.Stat(".git/modules/" + r.Name()); info.Mode.IsDir() {
			return ".git/modules/" + r.Name()
		}
	}
	return r.DotGit()
}

// CommitAt gives the commit that a ref is at, or "".
func (r Repo) CommitAt(ctx context.Context, ref string) string {
	value, _ := r.LookUp(ctx, ref) // it may not exist
	return value
}

func (r Repo) LookUp(ctx context.Context, ref string) (string, error) {
	return r.Git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", ref)
}

// CheckedOutBranches lists the branches that some work tree of the repository is on.
func (r Repo) CheckedOutBranches(ctx context.Context) map[string]bool {
	list, _ := r.Git(ctx, "worktree", "list", "--porcelain") // git refuses nothing later for the lack of it
	found := map[string]bool{}
	for line := range strings.SplitSeq(list, "\n") {
		if ref, ok := strings.CutPrefix(line, "branch "); ok {
			found[ref] = true
		}
	}
	return found
}

// IsMerged reports whether a commit is in the history of what the project has checked out.
func (r Repo) IsMerged(ctx context.Context, commit string) bool {
	return r.GitDir != "" && git.IsObjectName(commit) && r.Command(ctx, "merge-base", "--is-ancestor", commit, "HEAD").Run() == nil
}

// MidOperation reports whether the project's repository is in a merge, a rebase or the like.
func (r Repo) MidOperation() bool {
	gitDir, err := safefs.Open(r.GitDir)
	if err != nil {
		return false
	}
	defer gitDir.Close()
	return git.MidOperation(gitDir)
}

// OpenBare gives a repository in the state that has the project's objects.
func (w *Workspace) OpenBare(name string, hashSize int) (git.Bare, error) {
	_ = w.Unflushed().Mark(CopiesMark) // a full disk takes no objects either, and must not stop a review
	return w.Project.MakeBare(w.Path(HistoryDir+"/"+name), hashSize, w.Path(ObjectsDir))
}

// RebaseRepo gives the repository as package rebase takes it. It holds objects of r's.
func RebaseRepo(b git.Bare, r Repo) rebase.Repository {
	return rebase.Repository{Dir: b.Dir, HashSize: r.IDSize(), Git: func(ctx context.Context, input string, args ...string) (string, error) {
		cmd := b.Git(ctx, args...)
		cmd.Stdin = strings.NewReader(input)
		return git.Output(cmd)
	}}
}

// A room is a branch. Its base is the project's commit, index and files when the two last agreed, and its HEAD,
// index and files always belong to that one base. The manifest has the files, and each gitState the rest.

// ProjectBase is the base's commit in the project.
func (r Repo) ProjectBase() string { return cmp.Or(r.Last, r.Tip()) }

// RoomBase is that commit as the room has it. The two differ after an apply that has rebased, filtered or signed commits.
func (r Repo) RoomBase() string { return cmp.Or(r.Agreed, r.ProjectBase()) }

// Unmoved reports whether the project is on the base's branch, at the very commit that the room has for its base.
func (r Repo) Unmoved(host *git.Repository) bool {
	return git.SameBranch(host.Head, r.Head) && host.Tip() == r.RoomBase()
}

// Unchanged reports whether the project still has the base's HEAD, and all that was staged in it. What the user has
// staged since is no reason to touch the room's index.
func (r Repo) Unchanged(host *git.Repository) bool {
	staged := host.StagedEntries()
	for path, entry := range r.Staged {
		if now, ok := staged[path]; !ok || now != entry {
			return false
		}
	}
	return r.Unmoved(host) && !r.MidOperation()
}

// MayHaveCommits reports whether a room that is at a commit may have any to give. A submodule that is at another of its
// own commits has none.
func (r Repo) MayHaveCommits(tip string) bool {
	return git.IsObjectName(tip) && tip != r.RoomBase() && !r.Delivered[tip] && (r.At == "" || r.IsNew(tip))
}

// A CommittedFile is what the project's HEAD has at such a path. Its File is absent if git lacks the blob.
type CommittedFile struct {
	File     content.Digest
	Filtered bool
}

// Reaches reports whether a ref or a HEAD of the project's leads to a commit, so that git will not collect it.
func (r Repo) Reaches(ctx context.Context, commit string) bool {
	if r.GitDir == "" {
		return false
	}
	unreached, err := r.Git(ctx, "rev-list", "-n1", commit, "--not", "--all")
	return err == nil && unreached == ""
}

// StagedEntries reads an index, at the paths if any are given. An unmerged path gets an entry that equals no other.
func (r Repo) StagedEntries(ctx context.Context, file string, paths ...string) (map[string]IndexEntry, error) {
	cmd := r.Command(ctx, append([]string{"ls-files", "--stage", "-t", "-z", "--"}, paths...)...)
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+file)
	out, err := git.Output(cmd)
	entries := map[string]IndexEntry{}
	for record := range strings.SplitSeq(out, "\x00") {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 4 && fields[3] == "0" {
			entries[name] = IndexEntry{fields[1] + " " + fields[2], fields[0] == "S"}
		} else if len(fields) == 4 {
			entries[name] = IndexEntry{Blob: "unmerged"}
		}
	}
	return entries, err
}

// KnownCommits lists the commits that the project has had.
func (r Repo) KnownCommits() []string {
	return slices.DeleteFunc(slices.Concat(xmaps.SortedKeys(r.Tips), xmaps.SortedKeys(r.Delivered)), func(tip string) bool {
		return !git.IsObjectName(tip) || r.Offered[tip] && !r.Delivered[tip]
	})
}

// SharedCommits is known without the commits that the project has only under other names.
func (r Repo) SharedCommits() []string {
	return slices.DeleteFunc(r.KnownCommits(), func(commit string) bool { return !r.Tips[commit] && commit != r.Last })
}

// IsBlob is sameBlob for a path that is no submodule.
func (r Repo) IsBlob(dir safefs.Reader, name string, b git.Blob) bool {
	s, err := content.OpenLimited(dir, name)
	if err != nil {
		return b.Kind == content.Absent
	}
	defer s.Close()
	return r.ReadsAs(s, b)
}

// ReadsAs is sameBlob for a file that is open.
func (r Repo) ReadsAs(s content.Source, b git.Blob) bool {
	var text bytes.Buffer
	raw, lfs := git.NewHash(r.IDSize()), sha256.New()
	raw.Write(content.BlobHeader(s.Size))
	out := io.MultiWriter(raw, lfs)
	if s.Size <= content.MaxBaseSize {
		out = io.MultiWriter(out, &text)
	}
	if _, err := io.CopyN(out, s, s.Size); err != nil || content.KindOf(s.Mode) != b.Kind {
		return false
	}
	pointer := fmt.Sprintf(git.LFSPointerFormat, lfs.Sum(nil), s.Size)
	return hex.EncodeToString(raw.Sum(nil)) == b.Id || r.BlobID([]byte(pointer)) == b.Id ||
		text.Len() > 0 && r.BlobID(bytes.ReplaceAll(text.Bytes(), []byte("\r\n"), []byte("\n"))) == b.Id
}

func (r Repo) BlobID(data []byte) string {
	sum := git.NewHash(r.IDSize())
	sum.Write(content.BlobHeader(int64(len(data))))
	sum.Write(data)
	return hex.EncodeToString(sum.Sum(nil))
}

// IndexByPath gives the entries of an index, each as "MODE ID". It gives nil for a split or sparse one, which lists only some.
func (r Repo) IndexByPath(index []byte) map[string]string {
	const modeAt = 24
	entries, whole := map[string]string{}, true
	git.IndexEntries(index, r.IDSize(), func(path, stat []byte) {
		mode := binary.BigEndian.Uint32(stat[modeAt:])
		entry := fmt.Sprintf("%o %x", mode, stat[git.StatSize:])
		if _, again := entries[string(path)]; again || !content.Kind(mode).IsFile() && !strings.HasPrefix(entry, git.Gitlink+" ") {
			entry = git.UnmergedEntry
		}
		entries[string(path)] = entry
		whole = whole && len(path) > 0 && content.Kind(mode) != content.Folder
	})
	if !whole || bytes.Contains(index, []byte("\x00link\x00\x00")) {
		return nil
	}
	return entries
}

// StrandedRefs lists the room's stash, branches and tags that are at a commit of its own which is neither checked out nor pushed.
func (r Repo) StrandedRefs(head string, refs map[string]string) []string {
	safe := map[string]bool{git.ResolveHead(head, refs): true}
	for name, tip := range refs {
		if strings.HasPrefix(name, git.AppliedRefs) || strings.HasPrefix(name, "refs/remotes/") {
			safe[tip] = true
		}
	}
	return slices.DeleteFunc(xmaps.SortedKeys(refs), func(name string) bool {
		tip := refs[name]
		return name != "refs/stash" && !strings.HasPrefix(name, git.OlderStashes) && !strings.HasPrefix(name, git.WorkTreeRefs) && !hostpath.Within(name, "refs/heads") && !hostpath.Within(name, "refs/tags") || safe[tip] || !r.IsNew(tip) || r.Exported[tip]
	})
}

// SetBaseFrom makes the project's HEAD and index the base.
func (r Repo) SetBaseFrom(host *git.Repository) {
	r.Head, r.Refs, r.Staged = host.Head, host.Refs, host.StagedEntries()
	r.Last, r.Agreed, r.Onto = "", "", ""
}

// ProjectRepository gives what the project has for one of the room's repositories, or nil.
func ProjectRepository(r *git.Repository, room Repo) *git.Repository {
	if room.At == "" {
		return r
	}
	return r.Subs[room.Name()]
}

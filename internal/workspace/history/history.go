package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Limits on taking commits out of a room.
const (
	maxPack = "2147483648"
	// A few bytes of a pack can stand for any number. Git streams a large file, so this leaves out no honest pack.
	maxObject = "1g"
	packTime  = 10 * time.Minute
)

// A Commit is one of the room's that the project does not have.
type Commit struct {
	ID        string `json:"id"`
	Subject   string `json:"subject"`
	Submodule string `json:"submodule,omitempty"`
}

// A History is what one of the room's repositories has committed, checked and copied into a repository of ours.
type History struct {
	store.Repo
	Bare              git.Bare
	RoomHead, RoomTip string
	ProjectTip        string // the project's HEAD when the commits were listed
	RoomRefs          map[string]string
	Commits           []Commit          // oldest first
	Since             []string          // the project's commits at which those end
	Net               []git.TreeChange  // what they change in all
	Touched           []git.TreeChange  // and what any of them does
	Originals         map[string]string // after cleanHistory, the room's commit for each tip that it has rewritten
}

// Take takes the commits that the room has checked out, and with all those of its other branches too.
func Take(ctx context.Context, w *store.Workspace, r store.Repo, all bool) (h *History, err error) {
	h = &History{Repo: r}
	if h.RoomHead, h.RoomRefs, err = RoomRefs(ctx, w, r); err != nil {
		return nil, err
	}
	var tips []string
	if h.RoomTip = git.ResolveHead(h.RoomHead, h.RoomRefs); git.IsObjectName(h.RoomTip) {
		tips = append(tips, h.RoomTip)
	} else {
		h.RoomTip = ""
	}
	if all {
		h.RoomRefs = WithStashes(w, r, h.RoomRefs)
		for _, name := range r.StrandedRefs(h.RoomHead, h.RoomRefs) {
			tips = append(tips, h.RoomRefs[name])
		}
	}
	if r.GitDir != "" {
		if h.ProjectTip = r.CommitAt(ctx, "HEAD"); !r.Tips[h.ProjectTip] {
			if err := objects.Borrow(ctx, w, r.Project); err != nil {
				return nil, err
			}
		}
	}
	if h.Bare, err = TakeObjects(ctx, w, r, tips); err != nil || h.RoomTip == "" {
		return h, err
	}
	if objectType, _ := git.Output(h.Bare.Git(ctx, "cat-file", "-t", h.RoomTip)); objectType != "commit" {
		return nil, errors.New("its HEAD is not a commit")
	}
	return h, h.List(ctx)
}

// List finds the commits that neither the base nor the project's HEAD has.
func (h *History) List(ctx context.Context) error {
	h.Since = git.CommitsOf(h.RoomBase(), h.ProjectBase(), h.ProjectTip)
	start := ""
	for _, base := range git.CommitsOf(h.RoomBase(), h.Tip()) {
		if start == "" {
			start, _ = git.Output(h.Bare.Git(ctx, "merge-base", base, h.RoomTip)) // they may have none
		}
	}
	tips := []string{h.RoomTip}
	list, err := h.Bare.Walk(ctx, tips, h.Since, "log", "--reverse", "--topo-order", "-z", "--format=%H %s")
	for line := range strings.SplitSeq(list, "\x00") {
		if id, subject, ok := strings.Cut(line, " "); ok {
			h.Commits = append(h.Commits, Commit{id, subject[:min(len(subject), 200)], h.Name()})
		}
	}
	if err != nil || len(h.Commits) == 0 {
		return err
	}
	raw, err := h.Bare.Walk(ctx, tips, h.Since, "log", "-z", "--format=", "--raw", "--root", "--no-merges", "--no-renames", "--no-abbrev")
	var netErr error
	h.Net, netErr = h.Bare.Compare(ctx, start, h.RoomTip)
	h.Touched = append(git.ParseRaw(raw), h.Net...)
	return cmp.Or(err, netErr)
}

// TakeObjects gives a repository of ours that has all that the tips reach. Git reads the room's objects
// behind a boundary and sends a pack, in which host git checks every object as it would from a stranger.
func TakeObjects(ctx context.Context, w *store.Workspace, r store.Repo, tips []string) (git.Bare, error) {
	name := fmt.Sprintf("%.8x", sha256.Sum256([]byte(r.At)))
	checkedFile := store.HistoryDir + "/" + name + "/checked"
	checked, _ := w.State.ReadFile(checkedFile, git.MaxRefs)
	complete := !slices.ContainsFunc(tips, func(tip string) bool { return !r.Tips[tip] && !strings.Contains(string(checked), tip) })
	if !complete {
		if err := w.State.RemoveAll(store.HistoryDir + "/" + name); err != nil {
			return git.Bare{}, err
		}
	}
	b, err := w.OpenBare(name, r.IDSize())
	if shallow, missing := os.ReadFile(filepath.Join(r.CommonDir, "shallow")); err == nil && missing == nil && r.CommonDir != "" {
		err = w.State.WriteFile(store.HistoryDir+"/"+name+"/shallow", shallow)
	}
	if err != nil || complete {
		return b, err
	}
	objects, err := scan.ListAll(ctx, w.Tree, w.GitDirOf(r)+"/objects")
	if err != nil {
		return b, err
	}
	for name, it := range objects.Items {
		if !it.Mode.IsDir() && !it.Mode.IsRegular() { // git would wait on a FIFO for ever
			return b, fmt.Errorf("%s is not a regular file", name)
		}
	}
	if err := receiveChecked(ctx, w, r, b, tips); err != nil {
		return b, err
	}
	if err := w.State.WriteFile(checkedFile, []byte(strings.Join(tips, "\n"))); err != nil {
		return b, err
	}
	return w.OpenBare(name, r.IDSize())
}

// receiveChecked fills an empty repository with what the tips reach, and leaves it borrowing only the objects that the room sees.
// So commits that name any other object of the project's are refused, and no replay or apply can fetch that for the room.
func receiveChecked(ctx context.Context, w *store.Workspace, r store.Repo, b git.Bare, tips []string) error {
	seen, err := objects.SeenDir(ctx, w)
	if err != nil {
		return err
	}
	if _, err := w.Project.MakeBare(b.Dir, r.IDSize(), seen); err != nil {
		return err
	}
	borrowed := slices.DeleteFunc(xmaps.SortedKeys(r.Tips), func(tip string) bool { return !git.IsObjectName(tip) })
	if err := receivePack(ctx, w, r, b, seen, git.Revisions(append(git.CommitsOf(r.Agreed), tips...), borrowed)); err != nil {
		return err
	}
	for _, tip := range tips {
		if !b.HasObject(ctx, tip) {
			return fmt.Errorf("the room's git does not have %s", tip)
		}
	}
	_, err = b.Walk(ctx, tips, borrowed, "rev-list", "--objects", "--quiet")
	return err
}

func receivePack(ctx context.Context, w *store.Workspace, r store.Repo, b git.Bare, seen string, revisions io.Reader) error {
	ctx, cancel := context.WithTimeoutCause(ctx, packTime, errors.New("the room's git took more than ten minutes to send them"))
	defer cancel()
	reader, writer := io.Pipe()
	job := NewJob(w, r, b, seen, "git -c core.commitGraph=false rev-list --objects --ignore-missing --stdin | git pack-objects -q --stdout")
	job.Stdin, job.Stdout = revisions, writer
	sent := make(chan error, 1)
	go func() {
		sent <- w.Config.Inside(ctx, job)
		writer.Close()
	}()
	cmd := b.Git(ctx, "index-pack", "--stdin", "--fsck-objects", "--max-input-size="+maxPack)
	cmd.Stdin, cmd.WaitDelay = reader, time.Second
	cmd.Env = append(cmd.Env, "GIT_ALLOC_LIMIT="+maxObject)
	err := git.Run(cmd)
	reader.Close()
	defer time.AfterFunc(time.Second, cancel).Stop() // it has nothing more to do
	if sendErr := <-sent; errors.Is(err, git.ErrInputEnded) {
		return cmp.Or(sendErr, err)
	}
	return err
}

// CommittedUserFiles lists the user's uncommitted files, as the base has them, that the commits hold or have changed further.
func CommittedUserFiles(ctx context.Context, w *store.Workspace, h *History) ([]string, error) {
	moved, err := h.Bare.Compare(ctx, h.ProjectBase(), h.ProjectTip)
	if err != nil {
		return nil, err
	}
	since := map[string]git.Blob{}
	for _, c := range moved {
		since[c.Path] = git.ParseBlob(c.New)
	}
	var paths []string
	first := map[string]bool{}
	for _, c := range slices.Backward(h.Touched) { // the net changes, and then the commits from the oldest on
		if first[c.Path] || strings.HasPrefix(c.Old, git.Gitlink) || strings.HasPrefix(c.New, git.Gitlink) {
			continue
		}
		first[c.Path] = true
		committed, hasMoved := since[c.Path]
		if !baseIs(ctx, w, h.Repo, c.Path, git.ParseBlob(c.Old)) && (!hasMoved || !baseIs(ctx, w, h.Repo, c.Path, committed)) {
			paths = append(paths, c.Path)
		}
	}
	if base := h.RoomBase(); len(paths) > 0 && base != "" { // after an amend, the commits set out from another
		committed, err := store.RebaseRepo(h.Bare, h.Repo).Entries(ctx, base)
		if err != nil {
			return nil, err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return baseIs(ctx, w, h.Repo, path, git.ParseBlob(committed[path])) })
	}
	filters, err := FiltersAt(ctx, w, h.Repo, paths)
	tracked, trackedErr := TrackedAt(ctx, w, relpath.WithPrefix(h.At, xmaps.SortedKeys(filters)))
	paths = slices.DeleteFunc(paths, func(path string) bool { // only its filter could tell whether such a file is edited
		return filters[path] != "" && filters[path] != "lfs" && tracked[h.At+path]
	})
	slices.Sort(paths)
	return relpath.WithPrefix(h.At, paths), errors.Join(err, trackedErr)
}

// baseIs reports whether the base has a blob as its file at a path of a repository.
func baseIs(ctx context.Context, w *store.Workspace, r store.Repo, path string, b git.Blob) bool {
	e, known := w.Files[r.At+path]
	base := e.File()
	switch {
	case !known && w.Traits.Sparse && !w.TreeHasFile(r.At+path): // the room has the project's own
		return SameBlob(ctx, w, r, w.Host, r.At+path, b)
	case base.Kind != b.Kind:
		return false
	case base.Kind == content.Absent || base.ID() == b.Id:
		return true
	}
	if s, err := w.Contents().Open(base); err == nil {
		defer s.Close()
		return r.ReadsAs(s, b)
	}
	current, _, _ := content.Matches(w.Host, r.At+path, base, e.Host)
	return current && SameBlob(ctx, w, r, w.Host, r.At+path, b)
}

// SameBlob reports whether a file is a blob: as it is, with git's line ends, or as a pointer of Git LFS.
func SameBlob(ctx context.Context, w *store.Workspace, r store.Repo, dir safefs.Reader, name string, b git.Blob) bool {
	if state := w.Subs[name]; state != nil && b.Kind != content.Absent {
		head, refs, _ := RoomRefs(ctx, w, store.Repo{GitState: state, At: name + "/"})
		return git.ResolveHead(head, refs) == b.Id
	}
	return r.IsBlob(dir, name, b)
}

// OnOwnBranch reports whether the room has left the base's branch for one that the project does not have, or for none.
func (h *History) OnOwnBranch(host *git.Repository) bool {
	branch := git.BranchOf(h.RoomHead)
	return !git.SameBranch(h.RoomHead, h.Head) && host.Refs[branch] == "" && h.RoomHead != host.Head
}

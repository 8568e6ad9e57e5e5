package export

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// An Report says what an export made.
type Report struct {
	Branch   string   `json:"branch,omitempty"`
	Commit   string   `json:"commit,omitempty"`
	Refs     []string `json:"refs,omitempty"`     // the room's other branches, tags and stash, in a bundle
	Unsigned string   `json:"unsigned,omitempty"` // why a branch's commits are not signed, where the user's git signs
	// Left names the files and submodules whose changes a commit of the project cannot hold.
	Left []string `json:"left_out,omitempty"`
}

// An Output is where a patch or bundle goes.
type Output struct {
	Path string // "-" if that is no file, and so cannot be relied on
	// Save saves what its argument writes, and returns once it has.
	Save func(write func(io.Writer) error) error
}

// Patch writes the changes as a patch.
func Patch(ctx context.Context, w *store.Workspace, r *review.Review, out Output) error {
	if len(r.Files) == 0 {
		return store.Findingf("%s has no changes to export", w.Config.Name)
	}
	d, err := review.NewDiff(ctx, w, r)
	if err != nil {
		return err
	}
	defer d.Close()
	sum := sha256.New()
	if err := out.Save(func(out io.Writer) error { return d.Write(ctx, io.MultiWriter(out, sum), review.Patch) }); err != nil {
		return err
	}
	return noteExported(w, store.ExportRecord{Where: out.Path, Files: d.Shown, Digest: sum.Sum(nil)})
}

// noteExported records what is safe elsewhere, so that the room can be removed.
func noteExported(w *store.Workspace, e store.ExportRecord, commits ...string) error {
	if e.Where == "-" {
		return nil
	}
	for _, commit := range slices.Concat(commits, []string{e.Commit}, slices.Collect(maps.Values(e.MadeFrom))) {
		if (store.Repo{GitState: &w.Git}).IsNew(commit) {
			xmaps.Mark(&w.Git.Exported, commit)
			xmaps.Mark(&w.Git.Offered, commit)
		}
	}
	return errors.Join(addExport(w, e), w.Checkpoint(), review.EditNotes(w, func(n *store.Notes) {
		n.Exported, n.Export = e.Files, e.Where
		n.Commit, n.RoomTip = e.Commit, e.MadeFrom[e.Commit]
		xmaps.Ensure(&n.Taken)
		for _, id := range w.Line {
			if !n.Taken[id] {
				n.Taken[id] = false
			}
		}
	}))
}

// topHistory gives the commits of the project's own repository, whether or not any are new.
func topHistory(ctx context.Context, w *store.Workspace, r *review.Review, flag string, all bool) (h *history.History, report Report, err error) {
	top, ok := w.RepoAt("")
	if !ok {
		return nil, report, fmt.Errorf("%s needs git, and %s is not a repository; use --patch FILE or --worktree DIR", flag, w.Project.Root)
	}
	for _, sub := range r.Histories {
		if sub.At != "" {
			report.Left = append(report.Left, sub.Name())
		}
	}
	if h, err = history.Take(ctx, w, top, all); err == nil {
		err = apply.RefuseUnfiltered(ctx, w, h, r.Files, h.Touched)
	}
	if err == nil {
		err = cleanHistory(ctx, w, h)
	}
	if err != nil {
		err = fmt.Errorf("the room's commits cannot be taken: %w; %s takes its files", err, w.Command("export", "--patch", "FILE"))
	}
	return h, report, err
}

// cleanHistory gives a history, and each ref that has been read with it, the commits that the user's git would have stored.
func cleanHistory(ctx context.Context, w *store.Workspace, h *history.History) error {
	h.Originals = map[string]string{}
	clean := func(tip string) (string, error) {
		cleaned, err := cleanCommits(ctx, w, h, tip, h.SharedCommits())
		if cleaned != tip {
			h.Originals[cleaned] = tip
		}
		return cleaned, err
	}
	var err error
	for _, name := range h.StrandedRefs(h.RoomHead, h.RoomRefs) {
		if err == nil && h.Bare.HasObject(ctx, h.RoomRefs[name]) {
			h.RoomRefs[name], err = clean(h.RoomRefs[name])
		}
	}
	if err == nil && h.RoomTip != "" {
		h.RoomTip, err = clean(h.RoomTip)
	}
	return err
}

func cleanCommits(ctx context.Context, w *store.Workspace, h *history.History, tip string, since []string) (string, error) {
	plan := rebase.Plan{Tip: tip, Since: since, Substitutes: map[string]func(string) string{}}
	if err := history.CleanBlobs(ctx, w, h, tip, since, plan.Substitutes); err != nil || len(plan.Substitutes) == 0 {
		return tip, err
	}
	result, err := store.RebaseRepo(h.Bare, h.Repo).Rewrite(ctx, plan)
	return result.Tip, err
}

// signExport signs the commits of a branch that is being exported, where the user's git signs.
func signExport(ctx context.Context, w *store.Workspace, h *history.History, report *Report) error {
	host, err := h.ReadRefs(ctx)
	if err != nil || !host.Signs() {
		return err
	}
	signed, unsigned, err := history.RewriteAndSign(ctx, w, h, host, rebase.Plan{Tip: report.Commit, Since: h.SharedCommits()})
	report.Commit, report.Unsigned = signed.Tip, unsigned
	return err
}

// madeFrom gives the room's own commit for an export's last one, and for each other that has been rewritten.
func madeFrom(h *history.History, last string) map[string]string {
	originals := xmaps.CloneMap(h.Originals)
	originals[last] = cmp.Or(h.Originals[h.RoomTip], h.RoomTip)
	return originals
}

// Branch makes a new branch in the project with the room's commits, and one more for what it has not committed.
func Branch(ctx context.Context, w *store.Workspace, r *review.Review, name string) (report Report, err error) {
	h, report, err := topHistory(ctx, w, r, "--branch", false)
	if err != nil {
		return report, err
	}
	if _, err := h.Git(ctx, "check-ref-format", git.BranchPrefix+name); err != nil || name == "HEAD" || strings.HasPrefix(name, "-") {
		return report, fmt.Errorf("%.200q cannot be the name of a branch; choose another", name)
	}
	if h.CommitAt(ctx, git.BranchPrefix+name) != "" || h.CheckedOutBranches(ctx)[git.BranchPrefix+name] {
		return report, store.Findingf("the project already has a branch %s; choose another name, or delete it first", name)
	}
	files, err := commitRest(ctx, w, r, h, &report)
	if err != nil {
		return report, err
	}
	if err := signExport(ctx, w, h, &report); err != nil {
		return report, err
	}
	turn, err := apply.LockProject(w)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, turn.Finish(ctx)) }()
	m := store.RefMove{Ref: git.BranchPrefix + name, New: report.Commit}
	if err := turn.SendHistories(ctx, []*history.History{h}, []store.RefMove{m}); err != nil {
		return report, err
	}
	if err := turn.MoveRef(ctx, m, "room export"); err != nil {
		return report, fmt.Errorf("%w; choose another name", err)
	}
	report.Branch = name
	return report, noteExported(w, store.ExportRecord{Where: m.Ref, Files: files, Commit: report.Commit, MadeFrom: madeFrom(h, report.Commit)}, h.RoomTip)
}

// Bundle writes what ExportBranch would make as a git bundle, with the room's other branches.
func Bundle(ctx context.Context, w *store.Workspace, r *review.Review, out Output) (report Report, err error) {
	h, report, err := topHistory(ctx, w, r, "--bundle", true)
	if err != nil {
		return report, err
	}
	files, err := commitRest(ctx, w, r, h, &report)
	if err != nil {
		return report, err
	}
	own := exportBranch(ctx, w, h, &git.Repository{}, report.Commit)
	report.Branch = git.ShortRef(own)
	refs := map[string]string{own: report.Commit}
	for _, name := range h.StrandedRefs(h.RoomHead, h.RoomRefs) {
		if name != own && h.Bare.Git(ctx, "check-ref-format", name).Run() == nil {
			refs[name], report.Refs = h.RoomRefs[name], append(report.Refs, name)
		}
	}
	tips := slices.Collect(maps.Values(refs))
	repo, err := safefs.Open(h.Bare.Dir)
	if err != nil {
		return report, err
	}
	defer repo.Close()
	if err := errors.Join(git.WriteRefs(repo, nil, refs), repo.WriteFile("HEAD", []byte(git.SymbolicPrefix+own+"\n"))); err != nil {
		return report, err
	}
	// The bundle begins where the project's history ends.
	list, err := h.Bare.Walk(ctx, tips, h.SharedCommits(), "rev-list", "--boundary")
	if err != nil {
		return report, err
	} else if list == "" {
		return report, store.Findingf("%s has nothing that the project lacks, and git makes no empty bundle", w.Config.Name)
	}
	var boundary []string
	for line := range strings.SplitSeq(list, "\n") {
		if commit, ok := strings.CutPrefix(line, "-"); ok {
			boundary = append(boundary, commit)
		}
	}
	cmd := h.Bare.Git(ctx, "bundle", "create", "-q", "-", "--stdin")
	if err := out.Save(func(out io.Writer) error {
		cmd.Stdin, cmd.Stdout = git.Revisions(append(xmaps.SortedKeys(refs), "HEAD"), boundary), out
		return git.Run(cmd)
	}); err != nil {
		return report, err
	}
	return report, noteExported(w, store.ExportRecord{Where: out.Path, Files: files, Commit: report.Commit, MadeFrom: madeFrom(h, report.Commit)}, append(tips, h.RoomTip)...)
}

// commitRest puts the room's uncommitted changes on top of its history, in our own repository. It sets
// the report's commit, and returns what that holds.
func commitRest(ctx context.Context, w *store.Workspace, r *review.Review, h *history.History, report *Report) (map[string]content.Digest, error) {
	paths := map[string]bool{}
	for _, c := range r.Files {
		if relpath.IsCovered(w.Git.Submodules, c.Path) {
			report.Left = append(report.Left, c.Path)
		} else {
			paths[c.Path] = true
		}
	}
	_, notSparse := w.Tree.Stat(".git/info/sparse-checkout")
	for _, name := range r.Unseen {
		if info, err := w.View().Stat(name); !relpath.IsCovered(w.Git.Submodules, name) && !relpath.IsCovered(w.Hidden, name) && (err == nil || notSparse != nil) && info.Size <= content.MaxChangeSize {
			paths[name] = true
		}
	}
	if report.Commit = h.RoomTip; len(paths) == 0 && h.RoomTip == "" {
		return nil, store.Findingf("%s has no changes and no commits to export", w.Config.Name)
	} else if len(paths) == 0 {
		return nil, nil
	}
	ident, err := h.Git(ctx, "var", "GIT_COMMITTER_IDENT")
	if err != nil {
		ident = fmt.Sprintf("room <> %d +0000", time.Now().Unix())
	}
	converted, err := history.Attributes(ctx, h.Repo, xmaps.SortedKeys(paths), "working-tree-encoding", "ident")
	filters, filtersErr := history.FiltersToStore(ctx, w, h, xmaps.SortedKeys(paths))
	if err := errors.Join(err, filtersErr); err != nil {
		return nil, err
	}
	ref, files := "refs/rest/"+rand.Text(), map[string]content.Digest{}
	if err := git.Feed(h.Bare.Git(ctx, "fast-import", "--quiet", "--done"), func(out *bufio.Writer) error {
		message := "Uncommitted changes in room " + w.Config.Name + "\n"
		fmt.Fprintf(out, "commit %s\ncommitter %s\ndata %d\n%s", ref, ident, len(message), message)
		if h.RoomTip != "" {
			fmt.Fprintln(out, "from", h.RoomTip)
		}
		return writeRest(ctx, w, h, out, xmaps.SortedKeys(paths), converted, filters, files)
	}); err != nil {
		return nil, err
	}
	commit, err := git.Output(h.Bare.Git(ctx, "rev-parse", ref))
	if err == nil {
		commit, err = cleanCommits(ctx, w, h, commit, git.CommitsOf(h.RoomTip))
	}
	if err != nil {
		return nil, err
	}
	changes, err := h.Bare.Compare(ctx, h.RoomTip, commit)
	if len(changes) > 0 {
		report.Commit = commit
	}
	if err = cmp.Or(err, apply.RefuseUnfiltered(ctx, w, h, r.Files, changes)); err != nil {
		return nil, err
	}
	return files, nil
}

func writeRest(ctx context.Context, w *store.Workspace, h *history.History, out *bufio.Writer, paths []string, converted, filters map[string]string, files map[string]content.Digest) (err error) {
	for _, name := range paths {
		if info, err := w.View().Stat(name); err != nil || !content.KindOf(info.Mode).IsFile() {
			files[name] = content.Digest{}
			fmt.Fprintln(out, "D", git.QuotePath(name))
		}
	}
	for _, name := range paths {
		if _, deleted := files[name]; deleted {
			continue
		}
		c, _, err := w.Contents().Add(w.View(), name)
		if err != nil {
			return err
		}
		files[name] = c
		if text, _ := w.State.ReadFile(store.ContentPath(c), content.MaxBaseSize); c.Kind == content.Link || filters[name] != "" || converted[name] == "" && !bytes.Contains(text, []byte("\r\n")) {
			if _, err := merge.ExportFile(out, name, c.Kind, w.State, store.ContentPath(c)); err != nil {
				return err
			}
			continue
		}
		// As git add would in the project, by the project's attributes and not the room's.
		cmd, err := h.CommandWithoutFilters(ctx, "", "-c", "core.safecrlf=false", "hash-object", "-w", "--path="+name, "--", w.Path(store.ContentPath(c)))
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+h.Bare.Dir+"/objects")
		id, err := git.Output(cmd)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "M %o %s %s\n", c.Kind, id, git.QuotePath(name))
	}
	fmt.Fprintln(out, "done")
	return nil
}

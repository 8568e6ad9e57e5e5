package export

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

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

// topHistory returns the room's commits in the project's top repository, as the user's git would have stored them,
// whether or not any are new. flag is the option that needs them, for the message if there is no repository. With
// allRefs, the room's other branches, tags and stash are read too.
func topHistory(ctx context.Context, w *store.Workspace, r *review.Review, flag string, allRefs bool) (h *history.History, report Report, err error) {
	top, ok := w.RepoAt("")
	if !ok {
		return nil, report, fmt.Errorf("%s needs git, and %s is not a repository; use --patch FILE or --worktree DIR", flag, w.Project.Root)
	}
	for _, sub := range r.Histories {
		if sub.At != "" {
			report.Left = append(report.Left, sub.Name())
		}
	}
	if h, err = history.Take(ctx, w, top, allRefs); err == nil {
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

// cleanHistory replaces a history's tip, and each ref that was read with it, by the commit that the user's git would
// have stored after running its clean filters.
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

// cleanCommits runs the user's clean filters on the commits from since up to tip, and returns the new tip.
func cleanCommits(ctx context.Context, w *store.Workspace, h *history.History, tip string, since []string) (string, error) {
	plan := rebase.Plan{Tip: tip, Since: since, Substitutes: map[string]func(string) string{}}
	if err := history.CleanBlobs(ctx, w, h, tip, since, plan.Substitutes); err != nil || len(plan.Substitutes) == 0 {
		return tip, err
	}
	result, err := store.RebaseRepo(h.Bare, h.Repo).Rewrite(ctx, plan)
	return result.Tip, err
}

// madeFrom maps an export's last commit, and each other that was rewritten, to the room's own commit that it was made
// from.
func madeFrom(h *history.History, last string) map[string]string {
	originals := xmaps.CloneMap(h.Originals)
	originals[last] = cmp.Or(h.Originals[h.RoomTip], h.RoomTip)
	return originals
}

// commitUncommitted commits the room's uncommitted changes on top of its history, outside the project. It sets the
// report's Commit, and returns the version of each file that it committed.
func commitUncommitted(ctx context.Context, w *store.Workspace, r *review.Review, h *history.History, report *Report) (map[string]content.Digest, error) {
	paths, inSubmodules := uncommittedPaths(w, r)
	report.Left = append(report.Left, inSubmodules...)
	report.Commit = h.RoomTip
	if len(paths) == 0 {
		if h.RoomTip == "" {
			return nil, store.Findingf("%s has no changes and no commits to export", w.Config.Name)
		}
		return nil, nil
	}
	commit, files, err := commitPaths(ctx, w, h, paths)
	if err == nil {
		commit, err = cleanCommits(ctx, w, h, commit, git.CommitsOf(h.RoomTip))
	}
	if err != nil {
		return nil, err
	}
	committed, err := h.Bare.Compare(ctx, h.RoomTip, commit)
	if err != nil {
		return nil, err
	}
	if len(committed) > 0 {
		report.Commit = commit
	}
	if err := apply.RefuseUnfiltered(ctx, w, h, r.Files, committed); err != nil {
		return nil, err
	}
	return files, nil
}

// CommitFiles commits the room's uncommitted changes on top of its history, outside the project and without the user's
// filters. It returns the version of each file that it committed. Changes in submodules are left out.
func CommitFiles(ctx context.Context, w *store.Workspace, r *review.Review, h *history.History) (commit string, files map[string]content.Digest, err error) {
	paths, _ := uncommittedPaths(w, r)
	return commitPaths(ctx, w, h, paths)
}

// userIdent names the user and the present time, as in a commit.
func userIdent(ctx context.Context, h *history.History) string {
	ident, err := h.Git(ctx, "var", "GIT_COMMITTER_IDENT")
	if err != nil {
		return fmt.Sprintf("room <> %d +0000", time.Now().Unix())
	}
	return ident
}

// commitPaths is CommitFiles for the room's files at some paths.
func commitPaths(ctx context.Context, w *store.Workspace, h *history.History, paths []string) (commit string, files map[string]content.Digest, err error) {
	converted, err := history.Attributes(ctx, h.Repo, paths, "working-tree-encoding", "ident")
	if err != nil {
		return "", nil, err
	}
	filters, err := history.FiltersToStore(ctx, w, h, paths)
	if err != nil {
		return "", nil, err
	}
	ref := "refs/rest/" + rand.Text()
	files = map[string]content.Digest{}
	if err := git.Feed(h.Bare.Git(ctx, "fast-import", "--quiet", "--done"), func(out *bufio.Writer) error {
		message := "Uncommitted changes in room " + w.Config.Name + "\n"
		fmt.Fprintf(out, "commit %s\ncommitter %s\ndata %d\n%s", ref, userIdent(ctx, h), len(message), message)
		if h.RoomTip != "" {
			fmt.Fprintln(out, "from", h.RoomTip)
		}
		return writeUncommitted(ctx, w, h, out, paths, converted, filters, files)
	}); err != nil {
		return "", nil, err
	}
	commit, err = git.Output(h.Bare.Git(ctx, "rev-parse", ref))
	return commit, files, err
}

// uncommittedPaths returns, sorted, the paths at which the room's tree may differ from its last commit. It returns the
// changes in submodules apart, since a commit of the top repository cannot hold them.
func uncommittedPaths(w *store.Workspace, r *review.Review) (sorted, inSubmodules []string) {
	paths := map[string]bool{}
	for _, c := range r.Files {
		if relpath.IsCovered(w.Git.Submodules, c.Path) {
			inSubmodules = append(inSubmodules, c.Path)
		} else {
			paths[c.Path] = true
		}
	}
	_, err := w.Tree.Stat(".git/info/sparse-checkout")
	sparse := err == nil
	for _, name := range r.Unseen {
		info, err := w.View().Stat(name)
		notCheckedOut := sparse && err != nil
		excluded := relpath.IsCovered(w.Git.Submodules, name) || relpath.IsCovered(w.Hidden, name)
		if !excluded && !notCheckedOut && info.Size <= content.MaxChangeSize {
			paths[name] = true
		}
	}
	return xmaps.SortedKeys(paths), inSubmodules
}

// writeUncommitted ends a git fast-import commit with the room's files at paths, and adds each version to files.
// converted and filters have the paths' attributes in the project. A file with a filter is written as it is, for
// cleanCommits.
func writeUncommitted(ctx context.Context, w *store.Workspace, h *history.History, out *bufio.Writer, paths []string, converted, filters map[string]string, files map[string]content.Digest) (err error) {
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
		text, _ := w.State.ReadFile(store.ContentPath(c), content.MaxBaseSize)
		mayConvert := converted[name] != "" || bytes.Contains(text, []byte("\r\n"))
		if c.Kind == content.Link || filters[name] != "" || !mayConvert {
			if _, err := merge.ExportFile(out, name, c.Kind, w.State, store.ContentPath(c)); err != nil {
				return err
			}
			continue
		}
		// Convert the file as git add would in the project, by the project's attributes and not the room's.
		cmd, err := h.CommandWithoutFilters(ctx, "", "-c", "core.safecrlf=false",
			"hash-object", "-w", "--path="+name, "--", w.Path(store.ContentPath(c)))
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

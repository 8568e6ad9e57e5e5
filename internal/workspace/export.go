package workspace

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
	"github.com/agent-room/room/internal/workspace/rebase"
)

// An ExportReport says what an export made.
type ExportReport struct {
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

// ExportPatch writes the changes as a patch.
func (w *Workspace) ExportPatch(ctx context.Context, r *Review, out Output) error {
	if len(r.Files) == 0 {
		return Findingf("%s has no changes to export", w.config.Name)
	}
	d, err := w.Diff(ctx, r)
	if err != nil {
		return err
	}
	defer d.Close()
	sum := sha256.New()
	if err := out.Save(func(out io.Writer) error { return d.Write(ctx, io.MultiWriter(out, sum), Patch) }); err != nil {
		return err
	}
	return w.noteExported(export{Where: out.Path, Files: d.shown, Digest: sum.Sum(nil)})
}

// noteExported records what is safe elsewhere, so that the room can be removed.
func (w *Workspace) noteExported(e export, commits ...string) error {
	if e.Where == "-" {
		return nil
	}
	for _, commit := range slices.Concat(commits, []string{e.Commit}, slices.Collect(maps.Values(e.MadeFrom))) {
		if (repo{gitState: &w.Git}).isNew(commit) {
			mark(&w.Git.Exported, commit)
			mark(&w.Git.Offered, commit)
		}
	}
	return errors.Join(w.addExport(e), w.write(), w.editNotes(func(n *notes) {
		n.Exported, n.Export = e.Files, e.Where
		n.Commit, n.RoomTip = e.Commit, e.MadeFrom[e.Commit]
		ensure(&n.Taken)
		for _, id := range w.Line {
			if !n.Taken[id] {
				n.Taken[id] = false
			}
		}
	}))
}

// topHistory gives the commits of the project's own repository, whether or not any are new.
func (w *Workspace) topHistory(ctx context.Context, r *Review, flag string, all bool) (h *history, report ExportReport, err error) {
	top, ok := w.repoAt("")
	if !ok {
		return nil, report, fmt.Errorf("%s needs git, and %s is not a repository; use --patch FILE or --worktree DIR", flag, w.project.Root)
	}
	for _, sub := range r.histories {
		if sub.at != "" {
			report.Left = append(report.Left, sub.name())
		}
	}
	if h, err = w.history(ctx, top, all); err == nil {
		err = w.refuseUnfiltered(ctx, h, r.Files, h.touched)
	}
	if err == nil {
		err = w.cleanHistory(ctx, h)
	}
	if err != nil {
		err = fmt.Errorf("the room's commits cannot be taken: %w; %s takes its files", err, w.command("export", "--patch", "FILE"))
	}
	return h, report, err
}

// cleanHistory gives a history, and each ref that has been read with it, the commits that the user's git would have stored.
func (w *Workspace) cleanHistory(ctx context.Context, h *history) error {
	h.originals = map[string]string{}
	clean := func(tip string) (string, error) {
		cleaned, err := w.cleanCommits(ctx, h, tip, h.shared())
		if cleaned != tip {
			h.originals[cleaned] = tip
		}
		return cleaned, err
	}
	var err error
	for _, name := range h.stranded(h.roomHead, h.roomRefs) {
		if err == nil && h.bare.has(ctx, h.roomRefs[name]) {
			h.roomRefs[name], err = clean(h.roomRefs[name])
		}
	}
	if err == nil && h.roomTip != "" {
		h.roomTip, err = clean(h.roomTip)
	}
	return err
}

func (w *Workspace) cleanCommits(ctx context.Context, h *history, tip string, since []string) (string, error) {
	plan := rebase.Plan{Tip: tip, Since: since, Substitutes: map[string]func(string) string{}}
	if err := w.cleanBlobs(ctx, h, tip, since, plan.Substitutes); err != nil || len(plan.Substitutes) == 0 {
		return tip, err
	}
	result, err := h.bare.objects(h.repo).Rewrite(ctx, plan)
	return result.Tip, err
}

// signExport signs the commits of a branch that is being exported, where the user's git signs.
func (w *Workspace) signExport(ctx context.Context, h *history, report *ExportReport) error {
	host, err := h.readRefs(ctx)
	if err != nil || !host.signs() {
		return err
	}
	signed, unsigned, err := w.rewriteSigned(ctx, h, host, rebase.Plan{Tip: report.Commit, Since: h.shared()})
	report.Commit, report.Unsigned = signed.Tip, unsigned
	return err
}

// madeFrom gives the room's own commit for an export's last one, and for each other that has been rewritten.
func (h *history) madeFrom(last string) map[string]string {
	originals := cloneMap(h.originals)
	originals[last] = cmp.Or(h.originals[h.roomTip], h.roomTip)
	return originals
}

// ExportBranch makes a new branch in the project with the room's commits, and one more for what it has not committed.
func (w *Workspace) ExportBranch(ctx context.Context, r *Review, name string) (report ExportReport, err error) {
	h, report, err := w.topHistory(ctx, r, "--branch", false)
	if err != nil {
		return report, err
	}
	if _, err := h.git(ctx, "check-ref-format", branches+name); err != nil || name == "HEAD" || strings.HasPrefix(name, "-") {
		return report, fmt.Errorf("%.200q cannot be the name of a branch; choose another", name)
	}
	if h.valueOf(ctx, branches+name) != "" || h.checkedOut(ctx)[branches+name] {
		return report, Findingf("the project already has a branch %s; choose another name, or delete it first", name)
	}
	files, err := w.commitRest(ctx, r, h, &report)
	if err != nil {
		return report, err
	}
	if err := w.signExport(ctx, h, &report); err != nil {
		return report, err
	}
	turn, err := w.takeTurn()
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, turn.end(ctx)) }()
	m := move{Ref: branches + name, New: report.Commit}
	if err := turn.sendHistories(ctx, []*history{h}, []move{m}); err != nil {
		return report, err
	}
	if err := turn.move(ctx, m, "room export"); err != nil {
		return report, fmt.Errorf("%w; choose another name", err)
	}
	report.Branch = name
	return report, w.noteExported(export{Where: m.Ref, Files: files, Commit: report.Commit, MadeFrom: h.madeFrom(report.Commit)}, h.roomTip)
}

// ExportBundle writes what ExportBranch would make as a git bundle, with the room's other branches.
func (w *Workspace) ExportBundle(ctx context.Context, r *Review, out Output) (report ExportReport, err error) {
	h, report, err := w.topHistory(ctx, r, "--bundle", true)
	if err != nil {
		return report, err
	}
	files, err := w.commitRest(ctx, r, h, &report)
	if err != nil {
		return report, err
	}
	own := w.exportBranch(ctx, h, &repository{}, report.Commit)
	report.Branch = shortRef(own)
	refs := map[string]string{own: report.Commit}
	for _, name := range h.stranded(h.roomHead, h.roomRefs) {
		if name != own && h.bare.git(ctx, "check-ref-format", name).Run() == nil {
			refs[name], report.Refs = h.roomRefs[name], append(report.Refs, name)
		}
	}
	tips := slices.Collect(maps.Values(refs))
	repo, err := safefs.Open(h.bare.dir)
	if err != nil {
		return report, err
	}
	defer repo.Close()
	if err := errors.Join(writeRefs(repo, nil, refs), repo.WriteFile("HEAD", []byte(symbolic+own+"\n"))); err != nil {
		return report, err
	}
	// The bundle begins where the project's history ends.
	list, err := h.bare.walk(ctx, tips, h.shared(), "rev-list", "--boundary")
	if err != nil {
		return report, err
	} else if list == "" {
		return report, Findingf("%s has nothing that the project lacks, and git makes no empty bundle", w.config.Name)
	}
	var boundary []string
	for line := range strings.SplitSeq(list, "\n") {
		if commit, ok := strings.CutPrefix(line, "-"); ok {
			boundary = append(boundary, commit)
		}
	}
	cmd := h.bare.git(ctx, "bundle", "create", "-q", "-", "--stdin")
	if err := out.Save(func(out io.Writer) error {
		cmd.Stdin, cmd.Stdout = revisions(append(sortedKeys(refs), "HEAD"), boundary), out
		return runGit(cmd)
	}); err != nil {
		return report, err
	}
	return report, w.noteExported(export{Where: out.Path, Files: files, Commit: report.Commit, MadeFrom: h.madeFrom(report.Commit)}, append(tips, h.roomTip)...)
}

// commitRest puts the room's uncommitted changes on top of its history, in our own repository. It sets
// the report's commit, and returns what that holds.
func (w *Workspace) commitRest(ctx context.Context, r *Review, h *history, report *ExportReport) (map[string]content, error) {
	paths := map[string]bool{}
	for _, c := range r.Files {
		if covered(w.Git.Submodules, c.Path) {
			report.Left = append(report.Left, c.Path)
		} else {
			paths[c.Path] = true
		}
	}
	_, notSparse := w.tree.Stat(".git/info/sparse-checkout")
	for _, name := range r.Unseen {
		if info, err := w.view().Stat(name); !covered(w.Git.Submodules, name) && !covered(w.Hidden, name) && (err == nil || notSparse != nil) && info.Size <= maxChange {
			paths[name] = true
		}
	}
	if report.Commit = h.roomTip; len(paths) == 0 && h.roomTip == "" {
		return nil, Findingf("%s has no changes and no commits to export", w.config.Name)
	} else if len(paths) == 0 {
		return nil, nil
	}
	ident, err := h.git(ctx, "var", "GIT_COMMITTER_IDENT")
	if err != nil {
		ident = fmt.Sprintf("room <> %d +0000", time.Now().Unix())
	}
	converted, err := h.attributes(ctx, sortedKeys(paths), "working-tree-encoding", "ident")
	filters, filtersErr := w.filtersToStore(ctx, h, sortedKeys(paths))
	if err := errors.Join(err, filtersErr); err != nil {
		return nil, err
	}
	ref, files := "refs/rest/"+rand.Text(), map[string]content{}
	if err := feedGit(h.bare.git(ctx, "fast-import", "--quiet", "--done"), func(out *bufio.Writer) error {
		message := "Uncommitted changes in room " + w.config.Name + "\n"
		fmt.Fprintf(out, "commit %s\ncommitter %s\ndata %d\n%s", ref, ident, len(message), message)
		if h.roomTip != "" {
			fmt.Fprintln(out, "from", h.roomTip)
		}
		return w.writeRest(ctx, h, out, sortedKeys(paths), converted, filters, files)
	}); err != nil {
		return nil, err
	}
	commit, err := gitOutput(h.bare.git(ctx, "rev-parse", ref))
	if err == nil {
		commit, err = w.cleanCommits(ctx, h, commit, commitsOf(h.roomTip))
	}
	if err != nil {
		return nil, err
	}
	changes, err := h.bare.compare(ctx, h.roomTip, commit)
	if len(changes) > 0 {
		report.Commit = commit
	}
	if err = cmp.Or(err, w.refuseUnfiltered(ctx, h, r.Files, changes)); err != nil {
		return nil, err
	}
	return files, nil
}

func (w *Workspace) writeRest(ctx context.Context, h *history, out *bufio.Writer, paths []string, converted, filters map[string]string, files map[string]content) (err error) {
	for _, name := range paths {
		if info, err := w.view().Stat(name); err != nil || !kindOf(info.Mode).isFile() {
			files[name] = content{}
			fmt.Fprintln(out, "D", quotePath(name))
		}
	}
	for _, name := range paths {
		if _, deleted := files[name]; deleted {
			continue
		}
		c, _, err := w.store(w.view(), name)
		if err != nil {
			return err
		}
		files[name] = c
		if text, _ := w.state.ReadFile(c.stored(), maxBase); c.Kind == link || filters[name] != "" || converted[name] == "" && !bytes.Contains(text, []byte("\r\n")) {
			if _, err := exportFile(out, name, c.Kind, w.state, c.stored()); err != nil {
				return err
			}
			continue
		}
		// As git add would in the project, by the project's attributes and not the room's.
		cmd, err := h.gitWithoutFilters(ctx, "", "-c", "core.safecrlf=false", "hash-object", "-w", "--path="+name, "--", w.path(c.stored()))
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+h.bare.dir+"/objects")
		id, err := gitOutput(cmd)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "M %o %s %s\n", c.Kind, id, quotePath(name))
	}
	fmt.Fprintln(out, "done")
	return nil
}

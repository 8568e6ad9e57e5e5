package export

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Bundle writes a git bundle with what [Branch] would make, and with the room's other branches, tags and stash.
func Bundle(ctx context.Context, w *store.Workspace, r *review.Review, out Output) (report Report, err error) {
	h, report, err := topHistory(ctx, w, r, "--bundle", true)
	if err != nil {
		return report, err
	}
	files, err := commitUncommitted(ctx, w, r, h, &report)
	if err != nil {
		return report, err
	}
	own := chooseBranch(ctx, w, h, &git.Repository{}, report.Commit)
	report.Branch = git.ShortRef(own)
	refs := map[string]string{own: report.Commit}
	for _, name := range h.StrandedRefs(h.RoomHead, h.RoomRefs) {
		if name != own && h.Bare.Git(ctx, "check-ref-format", name).Run() == nil {
			refs[name] = h.RoomRefs[name]
			report.Refs = append(report.Refs, name)
		}
	}
	tips := slices.Collect(maps.Values(refs))
	repo, err := safefs.Open(h.Bare.Dir)
	if err != nil {
		return report, err
	}
	defer repo.Close()
	if err := git.WriteRefs(repo, nil, refs); err != nil {
		return report, err
	}
	if err := repo.WriteFile("HEAD", []byte(git.SymbolicPrefix+own+"\n")); err != nil {
		return report, err
	}
	// The bundle begins where the project's history ends.
	list, err := h.Bare.Walk(ctx, tips, h.SharedCommits(), "rev-list", "--boundary")
	if err != nil {
		return report, err
	}
	if list == "" {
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
	record := store.ExportRecord{Where: out.Path, Files: files, Commit: report.Commit, MadeFrom: madeFrom(h, report.Commit)}
	return report, noteExported(w, record, append(tips, h.RoomTip)...)
}

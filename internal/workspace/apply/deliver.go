package apply

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/objects"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// A Delivery says how the room's commits arrive in the project.
type Delivery struct {
	Branch    string `json:"branch"` // HEAD if the project is on none
	Commit    string `json:"commit"`
	Count     int    `json:"count"`              // less those whose changes the branch has already
	Rebased   bool   `json:"rebased"`            // the branch has moved
	Unsigned  string `json:"unsigned,omitempty"` // why they are not signed, where the user's git signs
	Submodule string `json:"submodule,omitempty"`
}

// A landing is one history's way onto what the project has checked out.
type landing struct {
	*history.History
	host      *git.Repository
	plan      rebase.Plan
	result    rebase.Result
	changes   []git.TreeChange // that it makes to the project's HEAD
	move      store.RefMove
	delivery  Delivery
	conflicts []merge.Conflict
}

// landingOptions say how much of a landing is worked out.
type landingOptions struct {
	keepMine bool // a path that conflicts is left out of the commits
	filter   bool // the user's clean filters are run
	sign     bool
}

// planLandings works out the commits that the project would get. It changes nothing there.
func planLandings(ctx context.Context, w *store.Workspace, r *review.Review, o landingOptions) (landings []*landing, err error) {
	renamed := map[string]map[string]string{}
	for _, h := range r.Histories {
		l := &landing{History: h}
		if l.host, err = h.ReadRefs(ctx); err == nil && l.host.Tip() != h.ProjectTip {
			err = objects.Borrow(ctx, w, h.Project)
		}
		if err != nil {
			return nil, err
		}
		if h.MidOperation() {
			return nil, store.Findingf("%s; finish or abort it, and apply again", h.MessagePrefix("the project is in the middle of a merge, rebase or bisect, and cannot take commits"))
		}
		if l.plan, err = history.PlanRebase(ctx, w, h, l.host.Tip(), renamed); err == nil && o.filter {
			if err = RefuseUnfiltered(ctx, w, h, r.Files, h.Touched); err == nil {
				err = history.CleanBlobs(ctx, w, h, h.RoomTip, l.plan.Since, l.plan.Substitutes)
			}
		}
		if err != nil {
			return nil, err
		}
		if err := planLanding(ctx, w, l, r, o); err != nil {
			return nil, err
		}
		landings, renamed[h.At] = append(landings, l), l.result.Renamed
	}
	return landings, nil
}

func planLanding(ctx context.Context, w *store.Workspace, l *landing, r *review.Review, o landingOptions) (err error) {
	kept := map[string]bool{}
	for {
		conflicts, err := tryLanding(ctx, w, l, r, o.sign)
		if err != nil {
			return err
		}
		l.conflicts = append(l.conflicts, conflicts...)
		if len(conflicts) == 0 || !o.keepMine {
			return nil
		}
		mine := map[string]string{}
		if l.host.Tip() != "" {
			if mine, err = store.RebaseRepo(l.Bare, l.Repo).Entries(ctx, l.host.Tip()); err != nil {
				return err
			}
		}
		before := len(kept)
		for _, c := range conflicts {
			path := strings.TrimPrefix(c.Path, l.At)
			kept[path], l.plan.Substitutes[path] = true, func(string) string { return mine[path] }
		}
		if len(kept) == before {
			return store.Findingf("the room's commits conflict with the project's even without %s; resolve that in the room after %s", conflicts[0].Path, w.Command("sync"))
		}
	}
}

// tryLanding carries out a landing's plan, and gives what stands in its way.
func tryLanding(ctx context.Context, w *store.Workspace, l *landing, r *review.Review, sign bool) (conflicts []merge.Conflict, err error) {
	tip := l.host.Tip()
	l.delivery = Delivery{Rebased: l.plan.Onto != "" && tip != l.ProjectBase(), Submodule: l.Name()}
	if sign {
		l.result, l.delivery.Unsigned, err = history.RewriteAndSign(ctx, w, l.History, l.host, l.plan)
	} else {
		l.result, err = store.RebaseRepo(l.Bare, l.Repo).Rewrite(ctx, l.plan)
	}
	if err != nil {
		return nil, err
	} else if l.result.Conflict != nil {
		return merge.CommitConflicts(l.History, l.result.Conflict), nil
	}
	l.move = store.RefMove{
		At: l.At, Ref: cmp.Or(git.BranchOf(l.host.Head), "HEAD"), Old: tip, New: l.result.Tip, Current: true,
		Room: l.RoomTip, LastBefore: l.Last, AgreedBefore: l.Agreed,
	}
	l.delivery.Branch, l.delivery.Commit, l.delivery.Count = git.ShortRef(l.move.Ref), l.move.New, l.result.Count
	if l.changes, err = l.Bare.Compare(ctx, tip, l.move.New); err != nil {
		return nil, err
	}
	l.move.Index, conflicts, err = planIndex(ctx, w, l, r.Files)
	return conflicts, err
}

// planIndex gives the edits that take the project's index along with its branch, and the paths at which it cannot go.
func planIndex(ctx context.Context, w *store.Workspace, l *landing, changed []changes.Change) (edits []store.IndexEdit, conflicts []merge.Conflict, err error) {
	index, err := l.StagedEntries(ctx, l.host.IndexFile)
	if err != nil {
		return nil, nil, err
	}
	applied, committed := map[string]bool{}, map[string]bool{}
	for _, c := range changed {
		applied[c.Path] = c.Status != changes.Deleted
	}
	for _, c := range l.Touched {
		committed[c.New] = true
	}
	for _, c := range l.changes {
		name, staged := l.At+c.Path, index[c.Path]
		file, info, _ := content.ReadFile(w.Host, name)
		id := git.ParseBlob(staged.Blob).Id
		_, inRoom := w.Files[name]
		inRoom = inRoom || w.Traits.Sparse && !w.TreeHasFile(name)
		switch {
		// Once tracked, the user's file would be copied into the next room, and replaced by the next checkout.
		case c.Old == "" && (w.Withholds(name) || file.Kind != content.Absent && !inRoom && !applied[name] && staged.Blob == "" && file.ID() != git.ParseBlob(c.New).Id):
			conflicts = append(conflicts, merge.Conflict{Path: name, Reason: "the room's commits add it, and the project has a file there that the room never saw"})
		case strings.HasPrefix(c.New, git.Gitlink) && !strings.HasPrefix(staged.Blob, git.Gitlink) && git.ProjectAt(filepath.Join(w.Project.Root, name)).GitDir != "":
			conflicts = append(conflicts, merge.Conflict{Path: name, Reason: "the room's commits make it a submodule, and git would then obey a repository that it does not now"})
		case staged.Blob == c.Old || staged.Blob == c.New:
		case staged.Blob == "" && file.Kind == content.Absent: // the user has staged a deletion, which stays so
			continue
		case staged.Blob == "" || !committed[staged.Blob] && id != file.ID() && id != l.BlobID(nil):
			conflicts = append(conflicts, merge.Conflict{Path: name, Reason: "the room's commits change it, and you have staged a version that exists nowhere else; commit or unstage that"})
		}
		sparse := l.host.Setting("core.sparsecheckout") == "true" && (staged.Sparse || c.Old == "") && info == content.NoInfo && !applied[name]
		edits = append(edits, store.IndexEdit{Path: c.Path, Old: staged, New: store.IndexEntry{Blob: c.New, Sparse: c.New != "" && (sparse || staged.Sparse && file.Kind != content.Absent)}})
	}
	return edits, conflicts, nil
}

// checkMoves refuses early what git would refuse after the files have changed.
func checkMoves(w *store.Workspace, moves []store.RefMove) error {
	for _, m := range moves {
		r, ok := w.RepoAt(m.At)
		locks := []string{filepath.Join(r.CommonDir, m.Ref+".lock")}
		if m.Current {
			locks = append(locks, filepath.Join(r.GitDir, "index.lock"), filepath.Join(r.GitDir, "HEAD.lock"))
		}
		if m.New == "" {
			locks = append(locks, filepath.Join(r.CommonDir, "packed-refs.lock"))
		}
		for _, lock := range locks {
			if _, err := os.Lstat(lock); ok && err == nil {
				return fmt.Errorf("another git is at work in the project; wait for it, or if there is none remove %s", lock)
			}
		}
	}
	return nil
}

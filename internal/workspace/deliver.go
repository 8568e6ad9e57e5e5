package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/workspace/rebase"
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

// A move points one of the project's refs at a commit of the room's.
type move struct {
	At       string // which repository
	Ref      string
	Old, New string // "" where there is no such ref
	Current  bool   // the ref is what is checked out, so the index moves too
	Index    []indexEdit

	Room                     string // the room's name for New
	LastBefore, AgreedBefore string // the gitState's, for undo
}

// arrive records that a move has been made.
func (m move) arrive(r repo) {
	if m.Current {
		r.delivered(cmp.Or(m.Room, m.New), m.New)
	} else {
		mark(&r.Delivered, m.New)
	}
}

// An indexEdit changes one path of the index.
type indexEdit struct {
	Path     string
	Old, New indexEntry
}

type indexEntry struct {
	Blob   string // "MODE ID", or "" for none
	Sparse bool   // it is outside a sparse checkout
}

// A landing is one history's way onto what the project has checked out.
type landing struct {
	*history
	host      *repository
	plan      rebase.Plan
	result    rebase.Result
	changes   []treeChange // that it makes to the project's HEAD
	move      move
	delivery  Delivery
	conflicts []Skip
}

// landingOptions say how much of a landing is worked out.
type landingOptions struct {
	keepMine bool // a path that conflicts is left out of the commits
	filter   bool // the user's clean filters are run
	sign     bool
}

// planLandings works out the commits that the project would get. It changes nothing there.
func (w *Workspace) planLandings(ctx context.Context, r *Review, o landingOptions) (landings []*landing, err error) {
	renamed := map[string]map[string]string{}
	for _, h := range r.histories {
		l := &landing{history: h}
		if l.host, err = h.readRefs(ctx); err == nil && l.host.tip() != h.projectTip {
			err = w.borrowObjects(ctx, h.Project)
		}
		if err != nil {
			return nil, err
		}
		if h.midOperation() {
			return nil, Findingf("%s; finish or abort it, and apply again", h.about("the project is in the middle of a merge, rebase or bisect, and cannot take commits"))
		}
		if l.plan, err = w.planRebase(ctx, h, l.host.tip(), renamed); err == nil && o.filter {
			if err = w.refuseUnfiltered(ctx, h, r.Files, h.touched); err == nil {
				err = w.cleanBlobs(ctx, h, h.roomTip, l.plan.Since, l.plan.Substitutes)
			}
		}
		if err != nil {
			return nil, err
		}
		if err := w.planLanding(ctx, l, r, o); err != nil {
			return nil, err
		}
		landings, renamed[h.at] = append(landings, l), l.result.Renamed
	}
	return landings, nil
}

func (w *Workspace) planLanding(ctx context.Context, l *landing, r *Review, o landingOptions) (err error) {
	kept := map[string]bool{}
	for {
		conflicts, err := w.tryLanding(ctx, l, r, o.sign)
		if err != nil {
			return err
		}
		l.conflicts = append(l.conflicts, conflicts...)
		if len(conflicts) == 0 || !o.keepMine {
			return nil
		}
		mine := map[string]string{}
		if l.host.tip() != "" {
			if mine, err = l.bare.objects(l.repo).Entries(ctx, l.host.tip()); err != nil {
				return err
			}
		}
		before := len(kept)
		for _, c := range conflicts {
			path := strings.TrimPrefix(c.Path, l.at)
			kept[path], l.plan.Substitutes[path] = true, func(string) string { return mine[path] }
		}
		if len(kept) == before {
			return Findingf("the room's commits conflict with the project's even without %s; resolve that in the room after %s", conflicts[0].Path, w.command("sync"))
		}
	}
}

// tryLanding carries out a landing's plan, and gives what stands in its way.
func (w *Workspace) tryLanding(ctx context.Context, l *landing, r *Review, sign bool) (conflicts []Skip, err error) {
	tip := l.host.tip()
	l.delivery = Delivery{Rebased: l.plan.Onto != "" && tip != l.projectBase(), Submodule: l.name()}
	if sign {
		l.result, l.delivery.Unsigned, err = w.rewriteSigned(ctx, l.history, l.host, l.plan)
	} else {
		l.result, err = l.bare.objects(l.repo).Rewrite(ctx, l.plan)
	}
	if err != nil {
		return nil, err
	} else if l.result.Conflict != nil {
		return l.describe(l.result.Conflict), nil
	}
	l.move = move{
		At: l.at, Ref: cmp.Or(branchOf(l.host.head), "HEAD"), Old: tip, New: l.result.Tip, Current: true,
		Room: l.roomTip, LastBefore: l.Last, AgreedBefore: l.Agreed,
	}
	l.delivery.Branch, l.delivery.Commit, l.delivery.Count = shortRef(l.move.Ref), l.move.New, l.result.Count
	if l.changes, err = l.bare.compare(ctx, tip, l.move.New); err != nil {
		return nil, err
	}
	l.move.Index, conflicts, err = w.planIndex(ctx, l, r.Files)
	return conflicts, err
}

// describe gives the paths at which a commit of the room's does not merge.
func (h *history) describe(conflict *rebase.Conflict) (conflicts []Skip) {
	reason := fmt.Sprintf("the room's commit %.7s and the project's commits do not merge there", conflict.Commit.ID)
	for _, path := range conflict.Paths() {
		conflicts = append(conflicts, Skip{h.at + path, reason})
	}
	if len(conflicts) == 0 {
		conflicts = append(conflicts, Skip{h.at + ".", reason})
	}
	return conflicts
}

// planIndex gives the edits that take the project's index along with its branch, and the paths at which it cannot go.
func (w *Workspace) planIndex(ctx context.Context, l *landing, changes []Change) (edits []indexEdit, conflicts []Skip, err error) {
	index, err := l.stagedEntries(ctx, l.host.indexFile)
	if err != nil {
		return nil, nil, err
	}
	applied, committed := map[string]bool{}, map[string]bool{}
	for _, c := range changes {
		applied[c.Path] = c.Status != Deleted
	}
	for _, c := range l.touched {
		committed[c.New] = true
	}
	for _, c := range l.changes {
		name, staged := l.at+c.Path, index[c.Path]
		file, info, _ := readFile(w.host, name)
		id := parseBlob(staged.Blob).id
		_, inRoom := w.Files[name]
		inRoom = inRoom || w.traits.Sparse && !w.hasFile(name)
		switch {
		// Once tracked, the user's file would be copied into the next room, and replaced by the next checkout.
		case c.Old == "" && (w.withholds(name) || file.Kind != absent && !inRoom && !applied[name] && staged.Blob == "" && file.id() != parseBlob(c.New).id):
			conflicts = append(conflicts, Skip{name, "the room's commits add it, and the project has a file there that the room never saw"})
		case strings.HasPrefix(c.New, gitlink) && !strings.HasPrefix(staged.Blob, gitlink) && ProjectAt(filepath.Join(w.project.Root, name)).gitDir != "":
			conflicts = append(conflicts, Skip{name, "the room's commits make it a submodule, and git would then obey a repository that it does not now"})
		case staged.Blob == c.Old || staged.Blob == c.New:
		case staged.Blob == "" && file.Kind == absent: // the user has staged a deletion, which stays so
			continue
		case staged.Blob == "" || !committed[staged.Blob] && id != file.id() && id != l.blobID(nil):
			conflicts = append(conflicts, Skip{name, "the room's commits change it, and you have staged a version that exists nowhere else; commit or unstage that"})
		}
		sparse := l.host.get("core.sparsecheckout") == "true" && (staged.Sparse || c.Old == "") && info == noInfo && !applied[name]
		edits = append(edits, indexEdit{c.Path, staged, indexEntry{c.New, c.New != "" && (sparse || staged.Sparse && file.Kind != absent)}})
	}
	return edits, conflicts, nil
}

// checkMoves refuses early what git would refuse after the files have changed.
func (w *Workspace) checkMoves(moves []move) error {
	for _, m := range moves {
		r, ok := w.repoAt(m.At)
		locks := []string{filepath.Join(r.commonDir, m.Ref+".lock")}
		if m.Current {
			locks = append(locks, filepath.Join(r.gitDir, "index.lock"), filepath.Join(r.gitDir, "HEAD.lock"))
		}
		if m.New == "" {
			locks = append(locks, filepath.Join(r.commonDir, "packed-refs.lock"))
		}
		for _, lock := range locks {
			if _, err := os.Lstat(lock); ok && err == nil {
				return fmt.Errorf("another git is at work in the project; wait for it, or if there is none remove %s", lock)
			}
		}
	}
	return nil
}

package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Delivery says where the room's commits go in the project.
type Delivery struct {
	Branch    string `json:"branch"` // HEAD if the project is on none
	Commit    string `json:"commit"`
	Count     int    `json:"count"`
	Reason    string `json:"reason,omitempty"` // why this is not the branch that is checked out
	Submodule string `json:"submodule,omitempty"`
}

// A move points one of the project's refs at a commit of the room's.
type move struct {
	At       string // which repository
	Ref      string
	Old, New string // "" where there is no such ref
	Current  bool   // the ref is what is checked out, so the index moves too
	Index    []indexEdit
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

// planMove decides where a history goes. The move has no ref if the project has it already.
func (w *Workspace) planMove(ctx context.Context, h *history, steps []*step) (move, Delivery, error) {
	host, err := h.readRefs(ctx)
	if err = errors.Join(err, w.borrowObjects(ctx, h.Project)); err != nil || host.tip() == h.roomTip {
		return move{Current: err == nil && sameBranch(host.head, h.Head)}, Delivery{}, err
	}
	m := move{At: h.at, Ref: "HEAD", Old: host.tip(), New: h.roomTip, Current: true}
	if branch := branchOf(host.head); branch != "" {
		m.Ref = branch
	}
	reason := h.objection(ctx, host)
	if reason == "" {
		if m.Index, reason, err = w.planIndex(ctx, h, host, steps); err != nil {
			return move{}, Delivery{}, err
		}
	}
	if reason != "" {
		if h.bare.reaches(ctx, h.roomTip, host.tips()...) {
			return move{}, Delivery{}, nil
		}
		m = move{At: h.at, New: h.roomTip, Ref: w.sideBranch(ctx, h, host, h.roomTip)}
		m.Old = host.refs[m.Ref]
	}
	return m, Delivery{shortRef(m.Ref), m.New, len(h.commits), reason, h.name()}, w.checkMoves([]move{m})
}

// objection says why a history cannot simply continue what the project has checked out, or gives "".
func (h *history) objection(ctx context.Context, host *repository) string {
	current, roomBranch := shortRef(host.head), branchOf(h.roomHead)
	switch {
	case !sameBranch(host.head, h.Head):
		return "the project is on " + current + ", which the room did not start from"
	case !h.unmoved(host):
		return current + " has moved"
	case h.midOperation():
		return "the project is in the middle of a merge or rebase"
	case roomBranch != branchOf(host.head) && host.refs[roomBranch] != "" && host.refs[roomBranch] != host.tip():
		return "they were made on " + shortRef(roomBranch) + ", and the project is on " + current
	case host.tip() != "" && !h.bare.reaches(ctx, host.tip(), h.roomTip):
		return "they do not continue from " + current
	}
	return ""
}

// planIndex gives the edits that take the project's index along with its branch, or the reason that it cannot go.
func (w *Workspace) planIndex(ctx context.Context, h *history, host *repository, steps []*step) (edits []indexEdit, reason string, err error) {
	changes, err := h.bare.compare(ctx, host.tip(), h.roomTip)
	index, indexErr := h.stagedEntries(ctx, host.indexFile)
	if err = errors.Join(err, indexErr); err != nil {
		return nil, "", err
	}
	applied, committed := map[string]bool{}, map[string]bool{}
	for _, s := range steps {
		applied[s.Path] = s.to.Kind != absent
	}
	for _, c := range h.touched {
		committed[c.New] = true
	}
	for _, c := range changes {
		name, staged := h.at+c.Path, index[c.Path]
		file, info, _ := readFile(w.host, name)
		id := parseBlob(staged.Blob).id
		switch _, inRoom := w.Files[name]; {
		// Once tracked, the user's file would be copied into the next room, and replaced by the next checkout.
		case c.Old == "" && (covered(w.Hidden, name) || file.Kind != absent && !inRoom && !applied[name] && staged.Blob == "" && file.id() != parseBlob(c.New).id):
			return nil, "they add " + name + ", and the project has a file there that the room never saw", nil
		case strings.HasPrefix(c.New, gitlink) && !strings.HasPrefix(staged.Blob, gitlink) && ProjectAt(filepath.Join(w.project.Root, name)).gitDir != "":
			return nil, "they make a submodule of " + name + ", where git would then obey a repository that it does not now", nil
		case staged.Blob == c.Old || staged.Blob == c.New:
		case staged.Blob == "" || !committed[staged.Blob] && id != file.id() && id != h.blobID(nil):
			return nil, "you have staged another version of " + name, nil
		}
		sparse := host.get("core.sparsecheckout") == "true" && (staged.Sparse || c.Old == "") && info == noInfo && !applied[name]
		edits = append(edits, indexEdit{c.Path, staged, indexEntry{c.New, c.New != "" && (sparse || staged.Sparse && file.Kind != absent)}})
	}
	return edits, "", nil
}

// sideBranch names a branch that can take a commit and lose nothing: room/NAME if it can.
func (w *Workspace) sideBranch(ctx context.Context, h *history, host *repository, commit string) string {
	// A room's name can have what a ref cannot: two dots together, or a last dot or ".lock".
	name := w.config.Name
	if strings.Contains(name, "..") || strings.HasSuffix(name, ".") || strings.HasSuffix(name, ".lock") {
		name = strings.ReplaceAll(name, ".", "-")
	}
	first := branches + "room/" + name
	if host.refs[branches+"room"] != "" {
		first = branches + "room-" + name
	}
	checkedOut := h.checkedOut(ctx)
	for n, ref := 2, first; ; n, ref = n+1, fmt.Sprint(first, "-", n) {
		inTheWay := slices.ContainsFunc(sortedKeys(host.refs), func(other string) bool { return strings.HasPrefix(other, ref+"/") })
		if old := host.refs[ref]; !inTheWay && !checkedOut[ref] && (old == "" || h.bare.reaches(ctx, old, commit)) {
			return ref
		}
	}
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

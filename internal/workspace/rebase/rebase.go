// Package rebase rewrites a room's commits in a bare repository: onto another commit, with other blobs, or signed.
//
// It needs no work tree, so no file of a room's is ever checked out on the host. Unless it signs, the same plan
// always gives the same commits, and a commit that needs no change keeps its name.
package rebase

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// A Plan says which commits to rewrite, and how.
type Plan struct {
	Tip   string
	Since []string // the commits are those that Tip reaches and these do not; some may be missing
	// Onto takes the place of every parent that is not one of the commits. If it is empty, those stay.
	Onto string
	// Base is the commit from which the room set out.
	Base string
	// Departed means that Tip no longer reaches Base. A commit that amends that, or has been squashed with it, brings only
	// what it has changed.
	Departed bool
	// Linear takes each merge for an ordinary commit, and leaves out the commits of its other parents.
	Linear bool
	// Skip has commits whose changes are left out. It needs Onto.
	Skip map[string]bool
	// Grafts replace some parents that are not among the commits, and leave each commit its tree. They need an empty Onto.
	Grafts map[string]string
	// Attributes is a .gitattributes, which may choose among git's own ways to merge.
	Attributes string
	// Substitutes change the entries at some paths, in every tree. An entry is "MODE ID", or "" for none.
	Substitutes map[string]func(entry string) string
	// Sign, if set, stores a commit with a signature. It may leave one that is otherwise unchanged, by giving its ID.
	Sign func(context.Context, Commit) (string, error)
}

// A Result is the rewritten history, or as much of it as comes before a conflict.
type Result struct {
	Tip      string
	Count    int               // the commits that are left; those that the project had already are dropped
	Renamed  map[string]string // the new name of each commit
	Conflict *Conflict
}

// A Conflict is a commit that does not merge.
type Conflict struct {
	Commit Commit
	Tree   string // with markers
	Stages []Stage
	Done   []Commit // the commits before it
	Todo   []Commit // those after it; in a Linear plan each has one parent, so that git can pick it
}

// Paths lists those that did not merge.
func (c *Conflict) Paths() []string {
	var paths []string
	for _, s := range c.Stages {
		paths = append(paths, s.Path)
	}
	return slices.Compact(paths)
}

type rewriter struct {
	Repository
	Plan
	Result
	commits map[string]Commit // all that have been read or written
	trees   map[string]string // each tree with its substitutes
}

// Rewrite carries out a plan. A conflict is no error.
func (r Repository) Rewrite(ctx context.Context, plan Plan) (Result, error) {
	w := &rewriter{Repository: r, Plan: plan, trees: map[string]string{}}
	w.Renamed = map[string]string{}
	maps.Copy(w.Renamed, plan.Grafts)
	own, err := w.read(ctx)
	if err != nil {
		return Result{}, err
	}
	for i, c := range own {
		if w.Skip[c.ID] {
			w.Renamed[c.ID] = w.Onto
			if len(c.Parents) > 0 {
				w.Renamed[c.ID] = w.rename(c.Parents[0])
			}
			continue
		}
		m, parents, err := w.pick(ctx, c)
		if err != nil {
			return Result{}, err
		}
		if !m.clean {
			w.Result.Tip = parents[0]
			todo := slices.DeleteFunc(own[i+1:], func(c Commit) bool { return w.Skip[c.ID] })
			return w.stopAt(ctx, &Conflict{Commit: c, Tree: m.tree, Stages: m.stages, Done: own[:i], Todo: todo})
		}
		if w.Renamed[c.ID], err = w.write(ctx, c, m.tree, parents); err != nil {
			return Result{}, err
		}
	}
	w.Result.Tip = w.rename(plan.Tip)
	return w.Result, nil
}

// read gives the commits to rewrite, parents first. It also reads the commits around them.
func (w *rewriter) read(ctx context.Context) (own []Commit, err error) {
	args := []string{"rev-list", "--reverse", "--topo-order", "--parents", "--ignore-missing", "--stdin"}
	if w.Linear {
		args = append(args, "--first-parent")
	}
	revisions := w.Plan.Tip + "\n"
	for _, commit := range w.Since {
		revisions += "^" + commit + "\n"
	}
	list, err := w.Git(ctx, revisions, args...)
	if err != nil {
		return nil, err
	}
	ids := slices.AppendSeq(strings.Fields(list+" "+w.Onto+" "+w.Base), maps.Values(w.Grafts))
	if w.commits, err = w.readCommits(ctx, ids); err != nil {
		return nil, err
	}
	for line := range strings.Lines(list) {
		c := w.commits[strings.Fields(line)[0]]
		if w.Linear && len(c.Parents) > 1 {
			c.Parents = c.Parents[:1]
		}
		own = append(own, c)
	}
	w.commits[""] = Commit{}
	return own, nil
}

// rename gives the commit that takes the place of another.
func (w *rewriter) rename(commit string) string {
	if renamed, own := w.Renamed[commit]; own {
		return renamed
	} else if w.Onto != "" {
		return w.Onto
	}
	return commit
}

// pick works out a commit's new tree and parents.
func (w *rewriter) pick(ctx context.Context, c Commit) (m merge, parents []string, err error) {
	base := ""
	for i, parent := range c.Parents {
		_, own := w.Renamed[parent]
		if i == 0 || !own {
			base = parent
		}
		if renamed := w.rename(parent); !slices.Contains(parents, renamed) && (i == 0 || own || w.Onto == "") {
			parents = append(parents, renamed)
		}
	}
	if w.Onto == "" {
		tree, err := w.treeOf(ctx, c.ID)
		return merge{tree: tree, clean: true}, parents, err
	}
	if len(parents) == 0 {
		parents = []string{w.Onto}
	}
	onto := w.rename(base)
	_, follows := w.Renamed[base]
	if amended := w.commits[w.Base]; w.Departed && amended.Author == c.Author && slices.Equal(amended.Parents, c.Parents) {
		base = w.Base
	}
	if m, err = w.merge(ctx, base, onto, c.ID); err == nil && !m.clean && w.Departed && !follows && base != w.Base {
		m, err = w.merge(ctx, w.Base, onto, c.ID)
	}
	return m, parents, err
}

// merge makes in the commit onto the change that leads from one of the room's commits to another.
func (w *rewriter) merge(ctx context.Context, from, onto, to string) (merge, error) {
	base, err := w.treeOf(ctx, from)
	if err != nil {
		return merge{}, err
	}
	room, err := w.treeOf(ctx, to)
	if err != nil {
		return merge{}, err
	}
	return w.mergeTrees(ctx, base, w.commits[onto].Tree, room, w.Attributes)
}

// treeOf gives a commit's tree with its substitutes, or for no commit the empty tree.
func (w *rewriter) treeOf(ctx context.Context, commit string) (string, error) {
	tree := w.commits[commit].Tree
	switch {
	case tree == "":
		return w.Store("tree", nil)
	case len(w.Substitutes) == 0:
		return tree, nil
	case w.trees[tree] != "":
		return w.trees[tree], nil
	}
	entries, err := w.Entries(ctx, tree)
	edits := map[string]string{}
	for name, substitute := range w.Substitutes {
		if entry := substitute(entries[name]); entry != entries[name] {
			edits[name] = entry
		}
	}
	if w.trees[tree] = tree; len(edits) > 0 && err == nil {
		w.trees[tree], err = w.EditTree(ctx, tree, edits)
	}
	return w.trees[tree], err
}

// write stores a commit with another tree and parents, and gives its name. For one that has become empty it gives the parent's.
func (w *rewriter) write(ctx context.Context, original Commit, tree string, parents []string) (id string, err error) {
	wasEmpty := len(original.Parents) == 1 && w.commits[original.Parents[0]].Tree == original.Tree
	c := original
	c.Tree, c.Parents = tree, parents
	if tree != original.Tree || !slices.Equal(parents, w.commits[original.ID].Parents) {
		if len(parents) == 1 && w.commits[parents[0]].Tree == tree && !wasEmpty {
			return parents[0], nil
		}
		c.ID = ""
		for _, parent := range parents {
			c = c.notBefore(w.commits[parent])
		}
	}
	switch {
	case w.Sign != nil:
		c.ID, err = w.Sign(ctx, c)
	case c.ID == "":
		c.ID, err = w.StoreCommit(c)
	}
	w.commits[c.ID] = c
	w.Count++
	return c.ID, err
}

// stopAt ends with a conflict, unless the project has all that the commits do together, as after a squash.
func (w *rewriter) stopAt(ctx context.Context, conflict *Conflict) (Result, error) {
	all, err := w.merge(ctx, w.Base, w.Onto, w.Plan.Tip)
	if err != nil {
		return Result{}, err
	}
	if all.clean && all.tree == w.commits[w.Onto].Tree {
		return Result{Tip: w.Onto, Renamed: map[string]string{w.Plan.Tip: w.Onto}}, nil
	}
	for i, c := range conflict.Todo {
		if len(c.Parents) < len(w.commits[c.ID].Parents) {
			if conflict.Todo[i].ID, err = w.StoreCommit(c); err != nil {
				return Result{}, err
			}
		}
	}
	w.Conflict = conflict
	return w.Result, nil
}

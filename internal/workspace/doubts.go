package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// doubtCommits names what a landing would do to history that the user cannot expect from the diff.
func (w *Workspace) doubtCommits(ctx context.Context, l *landing, r *Review, steps []*step) (doubts []string, err error) {
	if departure := l.departure(ctx, l.host); departure != "" {
		doubts = append(doubts, l.about(departure))
	}
	unshown, err := w.unshownChanges(ctx, l, r, steps)
	if len(unshown) > 0 {
		doubts = append(doubts, fmt.Sprintf("the room's commits change %s in ways that the files would not have, as when they hold an edit that has since been dropped", text.List(unshown)))
	}
	if rewound := w.rewoundSubmodules(ctx, l, r); len(rewound) > 0 {
		doubts = append(doubts, fmt.Sprintf("the room's commits point the submodule %s at a commit that is not known to continue the one that your branch has", text.List(rewound)))
	}
	unfiltered, filterErr := w.newlyFiltered(ctx, l.history, r.Files, l.touched)
	if len(unfiltered) > 0 {
		doubts = append(doubts, adviseUnfiltered(unfiltered))
	}
	return doubts, errors.Join(err, filterErr)
}

// unshownChanges lists the files in which a landing makes a change that the project's file will lack. A diff is of files,
// so it cannot have shown that.
func (w *Workspace) unshownChanges(ctx context.Context, l *landing, r *Review, steps []*step) (names []string, err error) {
	outcome := w.outcomes(r, steps)
	results, before, after := map[string]content{}, map[string]blob{}, map[string]blob{}
	for _, c := range l.changes {
		name, old, next := l.at+c.Path, parseBlob(c.Old), parseBlob(c.New)
		if old.id == next.id || strings.HasPrefix(c.Old, gitlink) || strings.HasPrefix(c.New, gitlink) || w.outsideSparse(l.host, name) {
			continue
		}
		switch {
		case outcome.is(l.repo, name, next):
		case next.kind == absent && !slices.Contains(r.TakenIn, name): // as after git rm --cached
		case outcome.is(l.repo, name, old):
			names = append(names, name)
		default:
			if result, err := outcome.store(name); err == nil { // or the apply says why not
				results[c.Path], before[c.Path], after[c.Path] = result, old, next
			}
		}
	}
	if len(results) == 0 {
		return names, nil
	}
	from, err := w.checkOutBlobs(ctx, l.repo, l.bare, before, false)
	if err != nil {
		return nil, err
	}
	to, err := w.checkOutBlobs(ctx, l.repo, l.bare, after, false)
	if err != nil {
		return nil, err
	}
	for path, result := range results {
		merged, clean, err := w.merge(ctx, from[path], to[path], result)
		if err != nil {
			return nil, err
		} else if clean && merged.Hash != result.Hash {
			names = append(names, l.at+path)
		}
	}
	slices.Sort(names)
	return names, nil
}

// outcomes are the files that the project would have after an apply.
type outcomes struct {
	*Workspace
	merged  map[string]content
	applied map[string]bool
}

func (w *Workspace) outcomes(r *Review, steps []*step) outcomes {
	o := outcomes{w, map[string]content{}, map[string]bool{}}
	for _, c := range r.Files {
		o.applied[c.Path] = true
	}
	for _, s := range steps {
		if !w.traits.InPlace && (s.Before != s.Old.file() || s.moved) { // a direct room's files are the project's already
			o.merged[s.Path] = s.After
		}
	}
	return o
}

// side is where the outcome is at a path that needs no merge.
func (o outcomes) side(name string) safefs.Reader {
	if o.applied[name] {
		return o.view()
	}
	return o.host
}

func (o outcomes) is(r repo, name string, b blob) bool {
	c, merged := o.merged[name]
	if !merged {
		return r.isBlob(o.side(name), name, b)
	}
	s, err := o.openStored(c)
	if err != nil {
		return c.Kind == absent && b.kind == absent
	}
	defer s.Close()
	return r.readsAs(s, b)
}

func (o outcomes) store(name string) (content, error) {
	if c, merged := o.merged[name]; merged {
		return c, nil
	}
	if info, err := o.side(name).Stat(name); err != nil || info.Size > maxBase { // which does not merge
		return content{}, err
	}
	c, _, err := o.Workspace.store(o.side(name), name)
	return c, err
}

// rewoundSubmodules lists those that a landing moves to anything but a later commit. No diff shows what that takes back.
func (w *Workspace) rewoundSubmodules(ctx context.Context, l *landing, r *Review) (names []string) {
	for _, c := range l.changes {
		if !strings.HasPrefix(c.Old, gitlink) || !strings.HasPrefix(c.New, gitlink) {
			continue
		}
		name, old, next := l.at+c.Path, parseBlob(c.Old).id, parseBlob(c.New).id
		sub, checkedOut := w.repoAt(name + "/")
		continues := false
		if i := slices.IndexFunc(r.histories, func(h *history) bool { return h.name() == name }); i >= 0 {
			continues = r.histories[i].bare.reaches(ctx, old, next)
		} else if checkedOut {
			_, err := sub.git(ctx, "merge-base", "--is-ancestor", old, next)
			continues = err == nil
		}
		if !continues {
			names = append(names, name)
		}
	}
	return names
}

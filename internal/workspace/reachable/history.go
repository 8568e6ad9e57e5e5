package reachable

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// addHistory adds a layer with what the tips lead to, unless the view has them.
func (f *filler) addHistory(ctx context.Context, tips []string, head string) error {
	if len(f.history.Layers) == 0 && len(tips) > 0 {
		if err := f.inherit(ctx, tips); err != nil {
			return err
		}
	}
	had := merged(f.history.Layers)
	fresh, err := f.present(ctx, without(tips, setOf(had.Tips)))
	if err != nil || len(fresh) == 0 {
		return err
	}
	added := layer{Tips: fresh}
	ids, missing, err := f.walk(ctx, added.Tips, had.Tips)
	if err != nil {
		return err
	}
	has := f.contentsOf(had.Files)
	ids = slices.DeleteFunc(ids, has.contains)
	var unsettled func() ([]string, error)
	if len(had.Tips) == 0 && slices.Contains(fresh, head) {
		unsettled = func() ([]string, error) { return f.mayBecomeUnreachable(ctx, fresh, head) }
	}
	if added.Files, err = f.place(ctx, ids, has, unsettled); err != nil {
		return err
	}
	if added.Pointers, err = f.pointersIn(ctx, ids); err != nil {
		return err
	}
	if missing && !f.partial { // the project is damaged, so it is walked again until someone has mended it
		f.record.Pointers = sortedSet(append(f.record.Pointers, added.Pointers...))
		return nil
	}
	f.history.Layers = append(f.history.Layers, added)
	return nil
}

// mayBecomeUnreachable lists the objects that an amend, a rebase or a deleted branch may well make unreachable: all but the older
// history of the head. They get a pack of their own, so that the large one stays fit for new views.
func (f *filler) mayBecomeUnreachable(ctx context.Context, tips []string, head string) ([]string, error) {
	out, err := f.git(ctx, []string{head}, "rev-list", "--first-parent", "--max-count=40", "--stdin")
	recent := strings.Fields(out)
	if err != nil || len(recent) == 0 {
		return nil, err
	}
	ids, _, err := f.walk(ctx, tips, []string{recent[len(recent)/2]})
	return ids, err
}

// inherit takes as many of one peer's first layers as the tips lead to. So a layer stays behind once a rewrite of
// history has dropped any tip in it.
func (f *filler) inherit(ctx context.Context, tips []string) error {
	var best []layer
	var from string
	verdicts := map[string]bool{}
	for _, peer := range f.Peers() {
		theirs := readRecord(peer).Histories[f.repo.Name]
		if theirs == nil || theirs.Conditions != f.history.Conditions || len(theirs.Layers) <= len(best) {
			continue
		}
		if err := f.judge(ctx, merged(theirs.Layers).Tips, tips, verdicts); err != nil {
			return err
		}
		end := slices.IndexFunc(theirs.Layers, func(l layer) bool { return len(without(l.Tips, verdicts)) > 0 })
		if end < 0 {
			end = len(theirs.Layers)
		}
		if end > len(best) {
			best, from = theirs.Layers[:end], filepath.Join(peer, ObjectsDir)
		}
	}
	for _, l := range best {
		for _, name := range l.Files {
			if f.take(from, name) != nil {
				return nil //nolint:nilerr // the peer has gone, so the rest is walked
			}
		}
		f.history.Layers = append(f.history.Layers, l)
	}
	return nil
}

// judge adds to the verdicts, for each of a peer's tips, whether ours lead to it. It may overlook that they do, which
// costs only time: where clocks were wrong, and for a tag that only another tag leads to.
func (f *filler) judge(ctx context.Context, theirs, ours []string, verdicts map[string]bool) error {
	for _, tip := range ours {
		verdicts[tip] = true
	}
	var open []string
	for _, tip := range theirs {
		if _, judged := verdicts[tip]; !judged {
			open = append(open, tip)
			verdicts[tip] = false
		}
	}
	objects, err := f.describe(ctx, open)
	var commits []string
	for _, o := range objects {
		if o.kind == "commit" {
			commits = append(commits, o.id)
		}
	}
	if err != nil || len(commits) == 0 {
		return err
	}
	// Git ignores no commit here, since each is present.
	beyond, err := f.git(ctx, revisions(commits, ours), "rev-list", "--ignore-missing", "--stdin")
	if err != nil { // as when the project has pruned only a part of what it dropped
		return context.Cause(ctx)
	}
	for _, commit := range without(commits, setOf(strings.Fields(beyond))) {
		verdicts[commit] = true
	}
	return nil
}

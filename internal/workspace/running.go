package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/agent-room/room/internal/update"
)

// Replay is Sync on request, with no run to follow. It puts the room's work on whatever the project has checked out, and
// leaves a conflict in the room. The room may be running.
func (w *Workspace) Replay(ctx context.Context, canLend bool) (SyncReport, error) {
	options := SyncOptions{Hide: w.Hide, Include: w.Include, OnlyReachable: w.Git.Narrow, CanLend: canLend, requested: true, noRun: true}
	if !w.config.Running && !w.traits.InPlace {
		return w.Sync(ctx, options)
	}
	s, done := w.newSyncer(options)
	defer done()
	err := s.replayRunning(ctx)
	s.report.BothChanged = slices.Compact(slices.Sorted(slices.Values(s.report.BothChanged)))
	sortSkips(s.report.Skipped)
	return s.report, err
}

// replayRunning makes all of a replay one update, which the room takes whole or, if it has just changed one of the files,
// not at all. What git ignores waits for the next start.
func (s *syncer) replayRunning(ctx context.Context) error {
	const tick = 20 * time.Millisecond // of the clock that stamps files
	began, guards := time.Now().Add(-tick), s.guardGit()
	if _, err := s.Changes(ctx); err != nil { // which a direct room works out from the git that it last had
		return err
	}
	top, err := s.beginSync(ctx)
	if err != nil {
		return err
	}
	maps.Copy(s.hidden, s.Hidden)
	incoming, err := s.steps.listIncoming(ctx, top)
	if err != nil {
		return err
	}
	p, err := s.planReplay(ctx, top, sortedKeys(incoming))
	if err != nil {
		return err
	}
	s.report.Stayed, s.report.Conflicts = p.stay, p.conflicts
	if p.stay != "" && p.stopped == nil {
		return nil
	}
	var rewrites []rewrite
	if p.stay == "" {
		if rewrites, err = s.planIncoming(ctx, p, incoming); err != nil {
			return err
		}
	}
	edits, record := slices.Concat(guards, s.editsOf(rewrites)), []func(){}
	for i, e := range edits {
		// A mounted overlay may show any version that the project has had since the start.
		if _, fromProject := incoming[e.Path]; fromProject && s.traits.Sparse && !s.config.OnCopies && !s.inTree(e.Path) {
			edits[i].Before = began
		}
	}
	for _, r := range s.repos() {
		if _, _, unreadable := s.roomRefs(ctx, r); top == nil || top.of(r) == nil || unreadable != nil { // the next start sees to it
			continue
		}
		u, err := s.planGit(ctx, r, top.of(r), p)
		if err != nil {
			return err
		}
		edits, record = append(edits, u.edits...), append(record, u.record)
	}
	for _, c := range p.checkouts { // so that advanceBases makes up for a kill after the update
		c.Onto = top.of(c.repo).tip()
	}
	if err := s.write(); err != nil {
		return err
	}
	// In place, the edits are all to the room's .git, which is never under another mount.
	if s.traits.InPlace {
		err = update.Apply(s.tree, edits)
	} else {
		err = s.config.Update(ctx, edits)
	}
	if err != nil {
		return err
	}
	for _, f := range record {
		f()
	}
	for i := range rewrites {
		rewrites[i].write = false
	}
	if p.stay == "" {
		s.From = ""
	}
	return errors.Join(s.rewrite(rewrites), s.prune())
}

// guardGit gives the edits that hold an update back if the room's git does anything from now on.
func (s *syncer) guardGit() (edits []update.Edit) {
	for _, r := range s.repos() {
		git := s.gitOf(r)
		if !s.inTree(git + "/HEAD") {
			continue
		}
		if s.config.Running {
			edits = append(edits, update.Edit{Action: update.Lock, Path: git + "/index.lock"})
		}
		for _, name := range []string{"HEAD", "index", "packed-refs", branchOf(readLine(s.tree, git+"/HEAD"))} {
			if name != "" {
				edits = append(edits, update.Edit{Action: update.Check, Path: git + "/" + name, Was: []string{update.Hash(s.tree, git+"/"+name)}})
			}
		}
	}
	return edits
}

// planIncoming gives all of a replay's rewrites, with those of the files that only the project has changed.
func (s *syncer) planIncoming(ctx context.Context, p *replay, incoming map[string][]string) ([]rewrite, error) {
	rewrites := slices.Concat(p.rescues, p.files)
	committed, err := s.committedRewrites(ctx, incoming)
	if err != nil {
		return nil, err
	}
	rewrites = append(rewrites, committed...)
	for _, r := range rewrites {
		delete(incoming, r.path)
	}
	maps.DeleteFunc(incoming, func(name string, _ []string) bool { return s.keepsOut(name) })
	for _, name := range sortedKeys(incoming) {
		e := s.Files[name]
		file, info, err := readFile(s.host, name)
		if err == nil && file == e.file() && (!s.traits.Sparse || e.watched() || !s.hasFile(name) && incoming[name] == nil) {
			continue
		}
		if err == nil && file.Size > maxChange {
			err = errLarge
		}
		if err == nil {
			err = s.keep(s.host, name, file)
		}
		if passable(err) || errors.Is(err, errLarge) {
			s.skip(name, err)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		if same, _, _ := holds(s.own(), name, file, noInfo); !same && s.touchedFile(name) {
			s.bothChanged(name, e.Ignored)
			continue
		}
		base := entry{Base: file, Host: settled(info), Forced: e.Forced, InGit: file.Size > 0 && s.blobs[name] == file.id()}
		rewrites = append(rewrites, rewrite{path: name, base: base, file: file, write: true, perm: info.Mode.Perm(), was: append(incoming[name], e.file().hash())})
	}
	return rewrites, nil
}

// touchedFile reports whether the room has changed the file at a path. A folder there is as good as none.
func (s *syncer) touchedFile(name string) bool {
	now, _, err := readFile(s.own(), name)
	return err != nil || now != s.Files[name].file()
}

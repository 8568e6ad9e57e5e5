package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/rebase"
)

// planMerges adds to a replay the files that both sides have changed. It plans an apply, whose result is what the room should have.
func (s *syncer) planMerges(ctx context.Context, p *replay, changes Changes) error {
	steps, err := s.freeze(ctx, &Review{Changes: changes})
	if err != nil {
		return err
	}
	steps, conflicts, err := s.planChanges(ctx, steps, true)
	if passable(err) {
		p.stay = "a file that both may have changed cannot be read: " + err.Error()
		return nil
	} else if err != nil {
		return err
	}
	byPath := map[string]*step{}
	for _, step := range steps {
		if byPath[step.Path] = step; s.keepsOut(step.Path) {
			p.stay = "a file that it has changed is now " + step.Path + " in the project, which is kept from it; " + s.command("apply") + " takes the change there"
			return nil
		}
	}
	settled := map[string]bool{}
	for _, c := range conflicts {
		// Apply refuses more than this, such as a file in a bare repository, and the room can keep that.
		if settled[c.Path] = true; byPath[c.Path].moved || byPath[c.Path].deletedInProject != "" || s.contested(byPath[c.Path].change) {
			p.conflicts = append(p.conflicts, c)
		}
	}
	if len(p.conflicts) > 0 && !s.options.requested {
		p.stay = s.conflictReason(p.conflicts)
		return nil
	}
	for _, c := range p.conflicts {
		if added := byPath[c.Path].renamedInRoom; added != nil {
			settled[added.Path] = true
		}
		if err := s.leaveConflict(ctx, p, byPath[c.Path]); err != nil {
			return err
		}
	}
	for _, step := range steps {
		if !settled[step.Path] && (step.Before != step.Old.file() || step.After != step.inRoom()) {
			if err := s.planFile(p, step, step.Before, step.After); err != nil {
				return err
			}
		}
	}
	return nil
}

// inRoom is what the room has at a step's path.
func (s *step) inRoom() content { return s.New.Base }

// planFile adds a step's path to a replay, with the project's file as its base and with the room's next one.
func (s *syncer) planFile(p *replay, step *step, base, file content) error {
	r := rewrite{
		path: step.Path, base: entry{Base: base, Forced: step.Old.Forced || step.New.Forced},
		file: file, write: file != step.inRoom(), perm: step.NewPerm, was: []string{step.inRoom().hash()},
	}
	if step.moved {
		p.rescues = append(p.rescues, r)
	} else {
		p.files = append(p.files, r)
	}
	return s.keepBase(s.host, step.Path, base)
}

// hash is the content as an update names it.
func (c content) hash() string {
	if !c.Kind.isFile() {
		return update.Absent
	}
	return c.id()
}

// leaveConflict plans for a file that does not merge what git would leave: markers where there can be any, and otherwise
// the version that one side has edited.
func (s *syncer) leaveConflict(ctx context.Context, p *replay, step *step) error {
	project, info, err := readFile(s.host, step.Path)
	if err == nil {
		err = s.keep(s.host, step.Path, project)
	}
	if err != nil {
		return err
	}
	_, blocker := s.nearestFolder(step.Path)
	switch added := step.renamedInRoom; {
	case step.to.Kind != absent && (blocker != "" || info.Mode.IsDir()):
		return s.moveAside(p, step, blocker)
	case added != nil:
		return errors.Join(s.planFile(p, step, project, content{}), s.leaveMarkers(ctx, p, added, content{}, versions{step.from, project, added.to}))
	case step.to.Kind == absent:
		s.noteUnmerged(p, step.Path, versions{step.from, project, step.to})
		return s.planFile(p, step, project, project)
	}
	return s.leaveMarkers(ctx, p, step, project, versions{step.from, project, step.to})
}

// versions are the three sides of a conflict.
type versions struct{ base, project, room content }

func (s *syncer) leaveMarkers(ctx context.Context, p *replay, step *step, base content, v versions) error {
	file, marked, err := s.mergeWithMarkers(ctx, v)
	if err != nil {
		return err
	} else if !marked {
		file = v.room
		ensure(&s.Unresolved)
		s.Unresolved[step.Path] = file
	}
	s.noteUnmerged(p, step.Path, v)
	return s.planFile(p, step, base, file)
}

// mergeWithMarkers stores a merge with conflict markers in it, if all sides are text.
func (w *Workspace) mergeWithMarkers(ctx context.Context, v versions) (file content, marked bool, err error) {
	if v.base.Kind == absent {
		if v.base, err = w.putBytes(nil, plain); err != nil {
			return file, false, err
		}
	}
	if err := w.fetch(ctx, v.base); err != nil || !mergeable(v.base, v.project, v.room) || !w.has(v.base) {
		return file, false, err
	}
	var text bytes.Buffer
	cmd := bare{w.path(baseDir)}.git(ctx, "merge-file", "--stdout", "--quiet", "-Lproject", "-Lbase", "-Lroom", v.project.id(), v.base.id(), v.room.id())
	cmd.Stdout = &text
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 127 || errors.Is(err, exec.ErrNotFound) { // one is binary
		return file, false, nil
	} else if err != nil && !ok { // the status counts the conflicts
		return file, false, err
	}
	file, err = w.putBytes(text.Bytes(), v.room.Kind)
	return file, true, err
}

func (w *Workspace) putBytes(data []byte, k kind) (content, error) {
	c, err := w.put(source{io.NopCloser(bytes.NewReader(data)), safefs.Info{Size: int64(len(data))}}, baseDir)
	c.Kind = k
	return c, err
}

// moveAside settles a clash of a file with a folder as git does: the room's gets "~room" after its name.
func (s *syncer) moveAside(p *replay, step *step, blocker string) error {
	if blocker == "" {
		blocker = step.Path
	}
	aside := blocker + "~room" + step.Path[len(blocker):]
	for n := 2; s.Knows(aside); n++ {
		aside = fmt.Sprint(blocker, "~room", n, step.Path[len(blocker):])
	}
	p.rescues = append(p.rescues, rewrite{path: aside, file: step.to, write: true, perm: step.NewPerm, was: []string{update.Absent}})
	ensure(&s.Unresolved)
	s.Unresolved[aside] = step.to
	i := slices.IndexFunc(p.conflicts, func(c Skip) bool { return c.Path == step.Path })
	p.conflicts[i].Reason += "; the room's is now " + aside
	return s.planFile(p, step, content{}, content{})
}

// noteUnmerged has the room's index show a conflict, so that git status does.
func (s *syncer) noteUnmerged(p *replay, name string, v versions) {
	p.unmerged = append(p.unmerged, unmergedFile{name, v})
}

type unmergedFile struct {
	name string
	versions
}

// unmergedStages stores the sides of those conflicts that are in files which a repository tracks.
func (s *syncer) unmergedStages(p *replay, r repo, objects rebase.Repository, tracked func(path string) bool) (stages []rebase.Stage, err error) {
	for _, file := range p.unmerged {
		path, inside := strings.CutPrefix(file.name, r.at)
		if !inside || !tracked(path) {
			continue
		}
		for i, side := range []content{file.base, file.project, file.room} {
			data, missing := s.state.ReadFile(side.stored(), maxChange)
			if !side.Kind.isFile() || missing != nil {
				continue
			}
			id, err := objects.Store("blob", data)
			if err != nil {
				return nil, err
			}
			stages = append(stages, rebase.Stage{Path: path, Entry: fmt.Sprintf("%o %s", side.Kind, id), Number: fmt.Sprint(i + 1)})
		}
	}
	return stages, nil
}

// editsOf gives those of the rewrites that change a file, as an update.
func (w *Workspace) editsOf(rewrites []rewrite) (edits []update.Edit) {
	var writes []update.Edit
	for _, r := range rewrites {
		was := append(slices.Clone(r.was), r.file.hash())
		switch {
		case !r.write:
		case r.file.Kind == absent: // deletions come first, to make way
			edits = append(edits, update.Edit{Action: update.Remove, Path: r.path, Was: was})
		default:
			e := update.Edit{Action: update.Write, Path: r.path, Was: was, Mode: r.file.Kind.mode(), Size: r.file.Size}
			if r.perm != 0 && r.file.Kind != link {
				e.Mode = keepPermissions(r.perm, 0, r.file.Kind)
			}
			e.Open = func() (io.ReadCloser, error) { return w.openStored(r.file) }
			writes = append(writes, e)
		}
	}
	return append(edits, writes...)
}

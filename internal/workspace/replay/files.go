package replay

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
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

// planMerges adds to a replay the files that both sides have changed. It plans an apply, whose result is what the room should have.
func planMerges(ctx context.Context, s *syncer.Pass, p *Plan, changes changes.Set) error {
	steps, err := review.StoreChanges(ctx, s.Workspace, &review.Review{Set: changes})
	if err != nil {
		return err
	}
	steps, conflicts, err := merge.PlanChanges(ctx, s.Workspace, steps, true)
	if scan.IsSkippable(err) {
		p.Stay = "a file that both may have changed cannot be read: " + err.Error()
		return nil
	} else if err != nil {
		return err
	}
	byPath := map[string]*merge.Step{}
	for _, step := range steps {
		if byPath[step.Path] = step; s.Excludes(step.Path) {
			p.Stay = "a file that it has changed is now " + step.Path + " in the project, which is kept from it; " + s.Command("apply") + " takes the change there"
			return nil
		}
	}
	settled := map[string]bool{}
	for _, c := range conflicts {
		// Apply refuses more than this, such as a file in a bare repository, and the room can keep that.
		if settled[c.Path] = true; byPath[c.Path].Moved || byPath[c.Path].DeletedInProject != "" || merge.IsContested(s.Workspace, byPath[c.Path].Change) {
			p.conflicts = append(p.conflicts, c)
		}
	}
	if len(p.conflicts) > 0 && !s.Options.Requested {
		p.Stay = conflictReason(s, p.conflicts)
		return nil
	}
	for _, c := range p.conflicts {
		if added := byPath[c.Path].RenamedInRoom; added != nil {
			settled[added.Path] = true
		}
		if err := leaveConflict(ctx, s, p, byPath[c.Path]); err != nil {
			return err
		}
	}
	for _, step := range steps {
		if !settled[step.Path] && (step.Before != step.Old.File() || step.After != inRoom(step)) {
			if err := planFile(s, p, step, step.Before, step.After); err != nil {
				return err
			}
		}
	}
	return nil
}

// inRoom is what the room has at a step's path.
func inRoom(s *merge.Step) content.Digest { return s.New.Base }

// planFile adds a step's path to a replay, with the project's file as its base and with the room's next one.
func planFile(s *syncer.Pass, p *Plan, step *merge.Step, base, file content.Digest) error {
	r := merge.Rewrite{
		Path: step.Path, Base: store.Entry{Base: base, Forced: step.Old.Forced || step.New.Forced},
		File: file, Write: file != inRoom(step), Perm: step.NewPerm, Was: []string{inRoom(step).UpdateID()},
	}
	if step.Moved {
		p.rescues = append(p.rescues, r)
	} else {
		p.files = append(p.files, r)
	}
	return s.Contents().AddBase(s.Host, step.Path, base)
}

// leaveConflict plans for a file that does not merge what git would leave: markers where there can be any, and otherwise
// the version that one side has edited.
func leaveConflict(ctx context.Context, s *syncer.Pass, p *Plan, step *merge.Step) error {
	project, info, err := content.ReadFile(s.Host, step.Path)
	if err == nil {
		err = s.Contents().AddIfUnchanged(s.Host, step.Path, project)
	}
	if err != nil {
		return err
	}
	_, blocker := merge.NearestFolder(s.Workspace, step.Path)
	switch added := step.RenamedInRoom; {
	case step.To.Kind != content.Absent && (blocker != "" || info.Mode.IsDir()):
		return moveAside(s, p, step, blocker)
	case added != nil:
		return errors.Join(planFile(s, p, step, project, content.Digest{}), leaveMarkers(ctx, s, p, added, content.Digest{}, versions{step.From, project, added.To}))
	case step.To.Kind == content.Absent:
		noteUnmerged(s, p, step.Path, versions{step.From, project, step.To})
		return planFile(s, p, step, project, project)
	}
	return leaveMarkers(ctx, s, p, step, project, versions{step.From, project, step.To})
}

// versions are the three sides of a conflict.
type versions struct{ base, project, room content.Digest }

func leaveMarkers(ctx context.Context, s *syncer.Pass, p *Plan, step *merge.Step, base content.Digest, v versions) error {
	file, marked, err := mergeWithMarkers(ctx, s.Workspace, v)
	if err != nil {
		return err
	} else if !marked {
		file = v.room
		xmaps.Ensure(&s.Unresolved)
		s.Unresolved[step.Path] = file
	}
	noteUnmerged(s, p, step.Path, v)
	return planFile(s, p, step, base, file)
}

// mergeWithMarkers stores a merge with conflict markers in it, if all sides are text.
func mergeWithMarkers(ctx context.Context, w *store.Workspace, v versions) (file content.Digest, marked bool, err error) {
	if v.base.Kind == content.Absent {
		if v.base, err = putBytes(w, nil, content.Plain); err != nil {
			return file, false, err
		}
	}
	if err := w.Contents().Fetch(ctx, v.base); err != nil || !merge.CanMerge(v.base, v.project, v.room) || !w.Contents().Has(v.base) {
		return file, false, err
	}
	var text bytes.Buffer
	cmd := w.Project.Bare(w.Path(store.ContentsDir)).Git(ctx, "merge-file", "--stdout", "--quiet", "-Lproject", "-Lbase", "-Lroom", v.project.ID(), v.base.ID(), v.room.ID())
	cmd.Stdout = &text
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 127 || errors.Is(err, exec.ErrNotFound) { // one is binary
		return file, false, nil
	} else if err != nil && !ok { // the status counts the conflicts
		return file, false, err
	}
	file, err = putBytes(w, text.Bytes(), v.room.Kind)
	return file, true, err
}

func putBytes(w *store.Workspace, data []byte, k content.Kind) (content.Digest, error) {
	c, err := w.Contents().CopyInto(content.Source{ReadCloser: io.NopCloser(bytes.NewReader(data)), Info: safefs.Info{Size: int64(len(data))}}, store.ContentsDir)
	c.Kind = k
	return c, err
}

// moveAside settles a clash of a file with a folder as git does: the room's gets "~room" after its name.
func moveAside(s *syncer.Pass, p *Plan, step *merge.Step, blocker string) error {
	if blocker == "" {
		blocker = step.Path
	}
	aside := blocker + "~room" + step.Path[len(blocker):]
	for n := 2; changes.IsKnownPath(s.Workspace, aside); n++ {
		aside = fmt.Sprint(blocker, "~room", n, step.Path[len(blocker):])
	}
	p.rescues = append(p.rescues, merge.Rewrite{Path: aside, File: step.To, Write: true, Perm: step.NewPerm, Was: []string{update.Absent}})
	xmaps.Ensure(&s.Unresolved)
	s.Unresolved[aside] = step.To
	i := slices.IndexFunc(p.conflicts, func(c merge.Conflict) bool { return c.Path == step.Path })
	p.conflicts[i].Reason += "; the room's is now " + aside
	return planFile(s, p, step, content.Digest{}, content.Digest{})
}

// noteUnmerged has the room's index show a conflict, so that git status does.
func noteUnmerged(s *syncer.Pass, p *Plan, name string, v versions) {
	p.unmerged = append(p.unmerged, unmergedFile{name, v})
}

type unmergedFile struct {
	name string
	versions
}

// unmergedStages stores the sides of those conflicts that are in files which a repository tracks.
func unmergedStages(s *syncer.Pass, p *Plan, r store.Repo, objects rebase.Repository, tracked func(path string) bool) (stages []rebase.Stage, err error) {
	for _, file := range p.unmerged {
		path, inside := strings.CutPrefix(file.name, r.At)
		if !inside || !tracked(path) {
			continue
		}
		for i, side := range []content.Digest{file.base, file.project, file.room} {
			data, missing := s.State.ReadFile(store.ContentPath(side), content.MaxChangeSize)
			if !side.Kind.IsFile() || missing != nil {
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
func editsOf(w *store.Workspace, rewrites []merge.Rewrite) (edits []update.Edit) {
	var writes []update.Edit
	for _, r := range rewrites {
		was := append(slices.Clone(r.Was), r.File.UpdateID())
		switch {
		case !r.Write:
		case r.File.Kind == content.Absent: // deletions come first, to make way
			edits = append(edits, update.Edit{Action: update.Remove, Path: r.Path, Was: was})
		default:
			e := update.Edit{Action: update.Write, Path: r.Path, Was: was, Mode: r.File.Kind.Mode(), Size: r.File.Size}
			if r.Perm != 0 && r.File.Kind != content.Link {
				e.Mode = content.KeepPermissions(r.Perm, 0, r.File.Kind)
			}
			e.Open = func() (io.ReadCloser, error) { return w.Contents().Open(r.File) }
			writes = append(writes, e)
		}
	}
	return append(edits, writes...)
}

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
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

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
		if err := planFile(s, p, step, project, content.Digest{}); err != nil {
			return err
		}
		return leaveMarkers(ctx, s, p, added, content.Digest{}, versions{step.From, project, added.To})
	case step.To.Kind == content.Absent:
		p.noteUnmerged(step.Path, versions{step.From, project, step.To})
		return planFile(s, p, step, project, project)
	}
	return leaveMarkers(ctx, s, p, step, project, versions{step.From, project, step.To})
}

// versions are the three sides of a conflict.
type versions struct{ base, project, room content.Digest }

// leaveMarkers plans a file with conflict markers, over the given base. A file that can hold none stays as the room has it.
func leaveMarkers(ctx context.Context, s *syncer.Pass, p *Plan, step *merge.Step, base content.Digest, v versions) error {
	file, marked, err := mergeWithMarkers(ctx, s.Workspace, v)
	if err != nil {
		return err
	}
	if !marked {
		file = v.room
		xmaps.Ensure(&s.Unresolved)
		s.Unresolved[step.Path] = file
	}
	p.noteUnmerged(step.Path, v)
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
	cmd := w.Project.Bare(w.Path(store.ContentsDir)).Git(ctx, "merge-file", "--stdout", "--quiet",
		"-Lproject", "-Lbase", "-Lroom", v.project.ID(), v.base.ID(), v.room.ID())
	cmd.Stdout = &text
	err = cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if exited && exit.ExitCode() > 127 || errors.Is(err, exec.ErrNotFound) { // a side is binary, or there is no git
		return file, false, nil
	}
	if err != nil && !exited { // a lower status counts the conflicts
		return file, false, err
	}
	file, err = putBytes(w, text.Bytes(), v.room.Kind)
	return file, true, err
}

// putBytes stores data as the content of a file of some kind.
func putBytes(w *store.Workspace, data []byte, k content.Kind) (content.Digest, error) {
	source := content.Source{ReadCloser: io.NopCloser(bytes.NewReader(data)), Info: safefs.Info{Size: int64(len(data))}}
	c, err := w.Contents().CopyInto(source, store.ContentsDir)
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
func (p *Plan) noteUnmerged(name string, v versions) {
	p.unmerged = append(p.unmerged, unmergedFile{name, v})
}

// An unmergedFile is a path that a replay leaves with a conflict.
type unmergedFile struct {
	name string
	versions
}

// unmergedStages stores the sides of those conflicts that are in files which a repository tracks.
func unmergedStages(
	s *syncer.Pass, p *Plan, r store.Repo, objects rebase.Repository, tracked func(path string) bool,
) (stages []rebase.Stage, err error) {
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

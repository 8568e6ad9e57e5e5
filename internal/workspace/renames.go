package workspace

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// mostRenames is how many new files are compared with those that have gone.
const mostRenames = 2000

// followRenames takes one side's edit of a file to where the other side has moved it, as git's merges do. It comes before plan.
func (w *Workspace) followRenames(ctx context.Context, steps []*step) ([]*step, error) {
	goneFromProject, goneFromRoom, added := map[string]*step{}, map[string]*step{}, map[string]*step{}
	for _, s := range steps {
		unchanged, info, _ := holds(w.host, s.Path, s.from, s.Old.Host)
		switch inProject := info != noInfo && !info.Mode.IsDir(); {
		case s.from.Kind == absent && !inProject && mergeable(s.to):
			added[s.Path] = s
		case unchanged || !mergeable(s.from):
		case inProject && w.isPrivate(s.Path): // under its new name, the user's version would come into the room
		case !inProject:
			goneFromProject[s.Path] = s
		case s.to.Kind == absent:
			goneFromRoom[s.Path] = s
		}
	}
	if err := w.followRoomsRenames(ctx, goneFromRoom, added); err != nil {
		return nil, err
	}
	more, err := w.followProjectsRenames(ctx, goneFromProject, steps)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(goneFromProject, func(_ string, s *step) bool { return s.to.Kind != absent || s.renamedInProject != "" })
	return append(steps, more...), w.findRenamesOfDeleted(ctx, goneFromProject, added)
}

// findRenamesOfDeleted marks each file that the room has moved from a path at which the user has deleted it.
func (w *Workspace) findRenamesOfDeleted(ctx context.Context, deleted, added map[string]*step) error {
	renames, err := w.findRoomsRenames(ctx, deleted, added)
	for old, name := range renames {
		added[name].deletedInProject = old
	}
	return err
}

func (w *Workspace) findRoomsRenames(ctx context.Context, gone, added map[string]*step) (map[string]string, error) {
	if len(gone) == 0 {
		return nil, nil
	}
	candidates := map[string]string{}
	for name, s := range added {
		candidates[name] = s.to.stored()
	}
	return w.findRenames(ctx, gone, w.state, candidates)
}

// followRoomsRenames merges the user's edit of a file into the room's file that has taken its place.
func (w *Workspace) followRoomsRenames(ctx context.Context, gone, added map[string]*step) error {
	renames, err := w.findRoomsRenames(ctx, gone, added)
	if err != nil {
		return err
	}
	for old, name := range renames {
		deletion, addition := gone[old], added[name]
		now, _, err := w.store(w.host, old)
		if err != nil {
			return err
		}
		merged, clean, err := w.merge(ctx, deletion.from, addition.to, now)
		if err != nil {
			return err
		}
		if clean {
			deletion.from, addition.to = now, merged
		} else {
			deletion.renamedInRoom = addition
		}
	}
	return nil
}

// followProjectsRenames gives the steps that make the room's edits in files that the user has moved.
func (w *Workspace) followProjectsRenames(ctx context.Context, gone map[string]*step, steps []*step) (more []*step, err error) {
	if len(gone) == 0 {
		return nil, nil
	}
	candidates, err := w.newInProject(ctx)
	if err != nil {
		return nil, err
	}
	renames, err := w.findRenames(ctx, gone, w.host, candidates)
	for old, name := range renames {
		switch s := gone[old]; {
		case slices.ContainsFunc(steps, func(other *step) bool { return other.Path == name }): // the room has that name too
		case s.to.Kind == absent:
			s.renamedInProject = name
		default:
			s.MovedTo = name
			more = append(more, &step{
				effect: effect{Path: name, NewPerm: s.NewPerm, Old: w.Files[name], New: w.Files[name]},
				change: Change{Path: name, Status: Modified}, from: s.from, to: s.to, moved: true,
			})
		}
	}
	return more, err
}

// A startRecorder is a Mode whose manifest does not list the files that the room has left alone.
type startRecorder interface {
	// committedAtStart lists the committed files that the project had when the last run began.
	committedAtStart(ctx context.Context) (map[string]blob, error)
}

// newInProject lists the files that the project has gained since the base, and that a room may see. Each is its own key.
func (w *Workspace) newInProject(ctx context.Context) (map[string]string, error) {
	l, err := scanner{
		root: w.host, reserved: w.project.reserved, excludes: w.Git.Excludes, submodules: w.Git.Submodules,
		enter: func(_ string, ignored bool) bool { return !ignored },
	}.scan(ctx, ".")
	// Without git, a sparse tree has no record of which files are new.
	if err != nil || w.traits.Sparse && w.project.gitDir == "" {
		return nil, err
	}
	var committed map[string]blob
	if m, ok := w.mode.(startRecorder); ok {
		if committed, err = m.committedAtStart(ctx); err != nil {
			return nil, err
		}
	}
	names := map[string]string{}
	for name, it := range l.items {
		_, old := committed[name]
		if !old && !it.ignored && it.Mode.IsRegular() && it.Size <= maxBase && !w.Files[name].watched() &&
			!w.isPrivate(name) && !MatchesAny(w.Hide, name) && !LooksSecret(w.host, name, false) {
			names[name] = name
		}
	}
	return names, nil
}

// findRenames has git pair the bases of some steps with files that are like them. Candidates gives each one's place in dir.
func (w *Workspace) findRenames(ctx context.Context, gone map[string]*step, dir safefs.Reader, candidates map[string]string) (map[string]string, error) {
	if len(candidates) == 0 || len(candidates) > mostRenames {
		return nil, nil
	}
	var bases []content
	for _, s := range gone {
		bases = append(bases, s.from)
	}
	if err := w.fetch(ctx, bases...); err != nil {
		return nil, err
	}
	os.RemoveAll(w.path(historyDir + "/renames")) // of a command that was killed
	b, err := makeBare(w.path(historyDir+"/renames"), 0, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(b.dir)
	if err := feedGit(b.git(ctx, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--done"), func(out *bufio.Writer) error {
		fmt.Fprintf(out, importedCommit, "before")
		for name, s := range gone {
			if w.has(s.from) && s.from.Size > 0 {
				if _, err := exportFile(out, name, plain, w.state, s.from.stored()); err != nil {
					return err
				}
			}
		}
		fmt.Fprintf(out, importedCommit, "after")
		for name, place := range candidates {
			if f, _, err := dir.OpenFile(place); err == nil && f.Close() == nil {
				if _, err := exportFile(out, name, plain, dir, place); err != nil {
					return err
				}
			}
		}
		_, err := fmt.Fprintln(out, "done")
		return err
	}); err != nil {
		return nil, err
	}
	out, err := gitOutput(b.git(ctx, "diff-tree", "-r", "-z", "-M", "-l0", "--diff-filter=R", "--name-status", "refs/heads/before", "refs/heads/after"))
	renames := map[string]string{}
	for record := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(record) == 3 {
			renames[record[1]] = record[2]
		}
	}
	return renames, err
}

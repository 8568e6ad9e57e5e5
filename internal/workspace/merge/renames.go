package merge

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// mostRenames is how many new files are compared with those that have gone.
const mostRenames = 2000

// followRenames takes one side's edit of a file to where the other side has moved it, as git's merges do. It must run
// before PlanSteps.
func followRenames(ctx context.Context, w *store.Workspace, steps []*Step) ([]*Step, error) {
	goneFromProject, goneFromRoom, added := map[string]*Step{}, map[string]*Step{}, map[string]*Step{}
	for _, s := range steps {
		unchanged, info, _ := content.Matches(w.Host, s.Path, s.From, s.Old.Host)
		switch inProject := info != content.NoInfo && !info.Mode.IsDir(); {
		case s.From.Kind == content.Absent && !inProject && CanMerge(s.To):
			added[s.Path] = s
		case unchanged || !CanMerge(s.From):
		case inProject && w.IsPrivate(s.Path): // under its new name, the user's version would come into the room
		case !inProject:
			goneFromProject[s.Path] = s
		case s.To.Kind == content.Absent:
			goneFromRoom[s.Path] = s
		}
	}
	if err := followRoomsRenames(ctx, w, goneFromRoom, added); err != nil {
		return nil, err
	}
	more, err := followProjectsRenames(ctx, w, goneFromProject, steps)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(goneFromProject, func(_ string, s *Step) bool { return s.To.Kind != content.Absent || s.renamedInProject != "" })
	return append(steps, more...), findRenamesOfDeleted(ctx, w, goneFromProject, added)
}

// findRenamesOfDeleted marks each file that the room has moved from a path at which the user has deleted it.
func findRenamesOfDeleted(ctx context.Context, w *store.Workspace, deleted, added map[string]*Step) error {
	renames, err := findRoomsRenames(ctx, w, deleted, added)
	for old, name := range renames {
		added[name].DeletedInProject = old
	}
	return err
}

// findRoomsRenames maps each path in gone that the room has renamed to its new path in added.
func findRoomsRenames(ctx context.Context, w *store.Workspace, gone, added map[string]*Step) (map[string]string, error) {
	if len(gone) == 0 {
		return nil, nil
	}
	candidates := map[string]string{}
	for name, s := range added {
		candidates[name] = store.ContentPath(s.To)
	}
	return findRenames(ctx, w, gone, w.State, candidates)
}

// followRoomsRenames merges the user's edit of a file into the room's file that has taken its place.
func followRoomsRenames(ctx context.Context, w *store.Workspace, gone, added map[string]*Step) error {
	renames, err := findRoomsRenames(ctx, w, gone, added)
	if err != nil {
		return err
	}
	for old, name := range renames {
		deletion, addition := gone[old], added[name]
		now, _, err := w.Contents().Add(w.Host, old)
		if err != nil {
			return err
		}
		merged, clean, err := Files(ctx, w, deletion.From, addition.To, now)
		if err != nil {
			return err
		}
		if clean {
			deletion.From = now
			addition.To = merged
		} else {
			deletion.RenamedInRoom = addition
		}
	}
	return nil
}

// followProjectsRenames gives the steps that make the room's edits in files that the user has moved.
func followProjectsRenames(ctx context.Context, w *store.Workspace, gone map[string]*Step, steps []*Step) (more []*Step, err error) {
	if len(gone) == 0 {
		return nil, nil
	}
	candidates, err := newInProject(ctx, w)
	if err != nil {
		return nil, err
	}
	renames, err := findRenames(ctx, w, gone, w.Host, candidates)
	for old, name := range renames {
		switch s := gone[old]; {
		case slices.ContainsFunc(steps, func(other *Step) bool { return other.Path == name }): // the room has that name too
		case s.To.Kind == content.Absent:
			s.renamedInProject = name
		default:
			s.MovedTo = name
			more = append(more, &Step{
				Effect: store.Effect{Path: name, NewPerm: s.NewPerm, Old: w.Files[name], New: w.Files[name]},
				Change: changes.Change{Path: name, Status: changes.Modified},
				From:   s.From,
				To:     s.To,
				Moved:  true,
			})
		}
	}
	return more, err
}

// A StartRecorder is a Mode whose manifest does not list the files that the room has left alone.
type StartRecorder interface {
	// CommittedAtStart lists the committed files that the project had when the last run began.
	CommittedAtStart(ctx context.Context) (map[string]git.Blob, error)
}

// newInProject lists the files that the project has gained since the base and that a room may see, as candidates for
// findRenames.
func newInProject(ctx context.Context, w *store.Workspace) (map[string]string, error) {
	l, err := scan.Scanner{
		Root: w.Host, Reserved: w.Project.Reserved, Excludes: w.Git.Excludes, Submodules: w.Git.Submodules,
		Enter: func(_ string, ignored bool) bool { return !ignored },
	}.Scan(ctx, ".")
	// Without git, a sparse tree has no record of which files are new.
	if err != nil || w.Traits.Sparse && w.Project.GitDir == "" {
		return nil, err
	}
	var committed map[string]git.Blob
	if m, ok := w.Mode.(StartRecorder); ok {
		if committed, err = m.CommittedAtStart(ctx); err != nil {
			return nil, err
		}
	}
	names := map[string]string{}
	for name, it := range l.Items {
		_, old := committed[name]
		mergeable := it.Mode.IsRegular() && it.Size <= content.MaxBaseSize
		if old || it.Ignored || !mergeable || w.Files[name].Watched() {
			continue
		}
		if !w.IsPrivate(name) && !scan.MatchesAny(w.Hide, name) && !scan.LooksSecret(w.Host, name, false) {
			names[name] = name
		}
	}
	return names, nil
}

// findRenames has git pair the bases of the steps in gone with similar files, and maps each old path to the new one.
// candidates maps each new path to the file in dir that has its content.
func findRenames(ctx context.Context, w *store.Workspace, gone map[string]*Step, dir safefs.Reader, candidates map[string]string) (map[string]string, error) {
	if len(candidates) == 0 || len(candidates) > mostRenames {
		return nil, nil
	}
	var bases []content.Digest
	for _, s := range gone {
		bases = append(bases, s.From)
	}
	if err := w.Contents().Fetch(ctx, bases...); err != nil {
		return nil, err
	}
	os.RemoveAll(w.Path(store.HistoryDir + "/renames")) // a command that was killed may have left it
	b, err := w.Project.MakeBare(w.Path(store.HistoryDir+"/renames"), 0, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(b.Dir)
	fastImport := b.Git(ctx, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--done")
	if err := git.Feed(fastImport, func(out *bufio.Writer) error {
		fmt.Fprintf(out, git.ImportedCommit, "before")
		for name, s := range gone {
			if w.Contents().Has(s.From) && s.From.Size > 0 {
				if _, err := ExportFile(out, name, content.Plain, w.State, store.ContentPath(s.From)); err != nil {
					return err
				}
			}
		}
		fmt.Fprintf(out, git.ImportedCommit, "after")
		for name, place := range candidates {
			if f, _, err := dir.OpenFile(place); err == nil && f.Close() == nil {
				if _, err := ExportFile(out, name, content.Plain, dir, place); err != nil {
					return err
				}
			}
		}
		_, err := fmt.Fprintln(out, "done")
		return err
	}); err != nil {
		return nil, err
	}
	out, err := git.Output(b.Git(ctx, "diff-tree", "-r", "-z", "-M", "-l0", "--diff-filter=R", "--name-status",
		"refs/heads/before", "refs/heads/after"))
	renames := map[string]string{}
	for record := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(record) == 3 {
			renames[record[1]] = record[2]
		}
	}
	return renames, err
}

// ExportFile writes a file of dir to a git fast-import stream as the path name, and returns its digest. It has the kind
// k, or its own if k is Absent.
func ExportFile(out io.Writer, name string, k content.Kind, dir safefs.Reader, file string) (c content.Digest, err error) {
	s, err := content.OpenLimited(dir, file)
	if err == nil {
		defer s.Close()
		fmt.Fprintf(out, "M %o inline %s\ndata %d\n", cmp.Or(k, content.KindOf(s.Mode)), git.QuotePath(name), s.Size)
		c, err = s.CopyTo(out)
	}
	if scan.IsSkippable(err) {
		return c, fmt.Errorf("cannot read %s: %s; try again", name, scan.SkipFor(name, err).Reason)
	}
	return c, err
}

package room

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/export"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/store"
)

// An ExportKind is a form in which a room's work can leave it without touching the project's files.
type ExportKind string

// The kinds of export. Each is also the name of its flag.
const (
	ExportPatch    ExportKind = "patch"
	ExportBundle   ExportKind = "bundle"
	ExportBranch   ExportKind = "branch"
	ExportWorkTree ExportKind = "worktree"
)

// ExportOptions say what Export makes, and where.
type ExportOptions struct {
	Kind ExportKind
	// To is the branch's name, or else a path as the user typed it.
	To string
	// Pipe, if set, takes a patch or a bundle in place of a file.
	Pipe io.Writer
}

// Exported says what an export has made.
type Exported struct {
	export.Report
	Work     review.Review    // what it was made of
	CallOuts []review.CallOut // the files in it that the user's machine would run unasked
	Path     string           // the file or folder that it made, "-" for a pipe, or "" for a branch
}

// Export writes all of the room's work as a patch, a bundle, a branch or a work tree. The room may be running.
func (r *Room) Export(ctx context.Context, o ExportOptions) (Exported, error) {
	output, err := o.output(r.Place)
	if err != nil {
		return Exported{}, err
	}
	exported := Exported{Path: output.Path}
	err = r.withWork(ctx, inspect(r), nil, func(w *workspace.Workspace, work *review.Review) (err error) {
		if exported.CallOuts, err = w.CallOuts(ctx, work); err != nil {
			return err
		}
		switch o.Kind {
		case ExportPatch:
			err = w.ExportPatch(ctx, work, output)
		case ExportBundle:
			exported.Report, err = w.ExportBundle(ctx, work, output)
			work.Elsewhere = slices.DeleteFunc(work.Elsewhere, func(ref string) bool { return slices.Contains(exported.Refs, ref) })
		case ExportBranch:
			exported.Report, err = w.ExportBranch(ctx, work, o.To)
		case ExportWorkTree:
			exported.Report, err = w.ExportWorktree(ctx, work, output.Path)
		default:
			err = fmt.Errorf("%q is no kind of export; choose patch, bundle, branch or worktree", o.Kind)
		}
		exported.Work = *work
		return err
	})
	return exported, err
}

// ExportFromWorkTree makes a branch in the project of the work in a git work tree that was made in the room.
// The result has no Work.
func (r *Room) ExportFromWorkTree(ctx context.Context, workTree, branch string) (Exported, error) {
	return fromWorkspace(ctx, r, func(w *workspace.Workspace) (Exported, error) {
		spellings := []string{filepath.Clean(workTree), filepath.Join(r.Dir, workTree)}
		report, callOuts, err := w.ExportFromWorkTree(ctx, spellings, branch)
		return Exported{Report: report, CallOuts: callOuts}, err
	})
}

// output resolves where the export goes. A branch has no output.
func (o ExportOptions) output(place state.Place) (export.Output, error) {
	switch {
	case o.Kind == ExportBranch:
		return export.Output{}, nil
	case o.Pipe != nil && o.Kind != ExportWorkTree:
		return export.Output{Path: "-", Save: func(write func(io.Writer) error) error { return write(o.Pipe) }}, nil
	}
	path, err := place.Output(o.To)
	return export.Output{Path: path, Save: func(write func(io.Writer) error) error { return saveExport(path, write) }}, err
}

// saveExport makes a file whole or not at all. It replaces only an earlier export, since a slip could name a file of the user's.
func saveExport(path string, write func(io.Writer) error) error {
	if !freeForExport(path) {
		return store.Findingf("%s is there already, and is no patch or bundle; name another file, or remove it", path)
	}
	draft, err := statefile.NewDraft(path, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; name a file in a folder that you can write to", path, errors.Unwrap(err))
	}
	defer draft.Discard()
	if err := write(draft.File); err != nil {
		return err
	}
	return draft.Commit()
}

// freeForExport reports whether path has nothing, an empty file, a patch or a bundle.
func freeForExport(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return errors.Is(err, fs.ErrNotExist)
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 8))
	return slices.Contains([]string{"", "diff --g", "# v2 git", "# v3 git"}, string(start))
}

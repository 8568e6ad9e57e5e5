package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// An export is one way out, and where to.
type export struct {
	kind, to string
	from     string // a work tree of the room's
}

func (a *app) export() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export --patch FILE | --bundle FILE | --branch NAME | --worktree DIR",
		Short: "Take the room's work some other way than apply",
		Long: `Take the room's work, and leave the project's files alone. A branch or a bundle has
the room's commits, and one more for what it has not committed. FILE can be - for
standard output. With --from, the branch has the work of a git work tree that was
made in the room.`,
		Example: `  room export --branch fix-parser
  room export --from ../fix --branch fix
  room export --worktree ../try-it
  room export --patch fix.patch`,
		Args: portable.Arguments(0, 0), DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kinds := slices.DeleteFunc([]string{"patch", "bundle", "branch", "worktree"}, func(kind string) bool { return !cmd.Flags().Changed(kind) })
			if len(kinds) != 1 {
				return fmt.Errorf("choose one way out: %s", cmd.UseLine())
			}
			e := export{kind: kinds[0], to: cmd.Flags().Lookup(kinds[0]).Value.String(), from: cmd.Flags().Lookup("from").Value.String()}
			if cmd.Flags().Changed("from") {
				return a.exportFromWorkTree(cmd.Context(), e)
			}
			return a.runExport(cmd.Context(), e)
		},
	}
	cmd.Flags().String("patch", "", "write a patch for git apply to `FILE`")
	cmd.Flags().String("bundle", "", "write a git bundle to `FILE`, with the room's other branches too")
	cmd.Flags().String("branch", "", "make the branch `NAME` in the project")
	cmd.Flags().String("worktree", "", "put the room's files in the new work tree `DIR`")
	cmd.Flags().String("from", "", "with --branch, take the room's work tree at `PATH`")
	return cmd
}

type exportReport struct {
	diffReport
	Path string `json:"path,omitempty"`
	workspace.ExportReport
}

func (a *app) runExport(ctx context.Context, e export) error {
	r, err := a.room()
	switch {
	case err != nil || e.kind == "branch":
	case e.to != "-":
		e.to, err = r.Output(e.to)
	case a.JSON || e.kind == "worktree" || console.IsTerminal(os.Stdout):
		err = errors.New("- sends a patch or bundle to a pipe, and not with --json; name a file")
	}
	if err != nil {
		return err
	}
	result := exportReport{}
	if _, result.Review, err = a.review(ctx, nil, func(w *workspace.Workspace, review *workspace.Review) (err error) {
		if result.CallOuts, err = w.CallOuts(ctx, review); err == nil {
			result.ExportReport, err = e.write(ctx, w, review)
		}
		return err
	}); err != nil {
		return err
	}
	if result.Room = r.Name; e.kind != "branch" {
		result.Path = e.to
	}
	a.sayExported(e, result)
	a.sayUnsigned(result.Unsigned)
	if len(result.Left) > 0 {
		a.Stress("work in submodules is not committed there: %s; %s takes it", text.List(result.Left), r.Command("apply"))
	}
	if e.kind == "bundle" {
		result.Elsewhere = slices.DeleteFunc(result.Elsewhere, func(name string) bool { return slices.Contains(result.Refs, name) })
	}
	a.sayLeftOut(r, result.Review)
	a.sayCallOuts(result.CallOuts)
	return a.Report(result)
}

func (e export) write(ctx context.Context, w *workspace.Workspace, review *workspace.Review) (result workspace.ExportReport, err error) {
	switch e.kind {
	case "branch":
		return w.ExportBranch(ctx, review, e.to)
	case "worktree":
		return w.ExportWorktree(ctx, review, e.to)
	case "bundle":
		return w.ExportBundle(ctx, review, workspace.Output{Path: e.to, Save: e.toFile})
	}
	return result, w.ExportPatch(ctx, review, workspace.Output{Path: e.to, Save: e.toFile})
}

// toFile makes the file whole or not at all. It replaces only an earlier export, since a slip could name a file of the user's.
func (e export) toFile(write func(io.Writer) error) error {
	if e.to == "-" {
		return write(os.Stdout)
	}
	if !replaceable(e.to) {
		return workspace.Findingf("%s is there already, and is no patch or bundle; name another file, or remove it", e.to)
	}
	f, err := os.CreateTemp(filepath.Dir(e.to), ".room-export-")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; name a file in a folder that you can write to", e.to, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), e.to)
}

func replaceable(file string) bool {
	info, err := os.Lstat(file)
	if err != nil || !info.Mode().IsRegular() {
		return errors.Is(err, fs.ErrNotExist)
	}
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 8))
	return slices.Contains([]string{"", "diff --g", "# v2 git", "# v3 git"}, string(start))
}

func (a *app) sayExported(e export, result exportReport) {
	switch {
	case e.kind == "patch":
		a.Say("wrote a patch of %s; take it with git apply %s", text.Count(len(result.Files), "file"), text.Shell(e.to))
		if len(result.Commits) > 0 {
			a.Say("a patch has no commits; --bundle and --branch keep them")
		}
	case e.kind == "bundle":
		a.Say("wrote a bundle; in a clone of the project, take it with git fetch %s %s:%[2]s", text.Shell(e.to), result.Branch)
		if len(result.Refs) > 0 {
			a.Say("it also has %s", text.List(result.Refs))
		}
	case e.kind == "branch":
		a.Say("made the branch %s, at %.12s", result.Branch, result.Commit)
	case result.Branch != "":
		a.Say("made the work tree %s, on the branch %s", e.to, result.Branch)
	default:
		a.Say("copied the room's files to %s", e.to)
	}
}

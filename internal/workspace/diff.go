package workspace

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A Format is a way to show changes.
type Format []string

// The formats of a diff.
var (
	Patch      = Format{"--patch", "--binary"}
	Stat       = Format{"--stat"}
	NameStatus = Format{"--name-status"}
)

// A Diff is two trees in a throwaway repository, the base and the room's version of some changes.
// Git formats it, and sees no attributes, settings or files of the room's as its own.
type Diff struct {
	dir     string
	renames string
}

// Diff reads the changed files. The result no longer needs the workspace, and must be closed.
func (w *Workspace) Diff(ctx context.Context, changes []Change) (*Diff, error) {
	dir, err := os.MkdirTemp("", "room-diff-")
	if err != nil {
		return nil, err
	}
	d := &Diff{dir, "--find-renames"}
	folders := map[string]bool{}
	for _, c := range changes {
		addParents(folders, c.Path)
	}
	if slices.ContainsFunc(changes, func(c Change) bool { return folders[c.Path] }) {
		d.renames = "--no-renames" // git apply trips over a renamed link whose place a folder takes
	}
	if err := d.fill(ctx, w, changes); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close removes the throwaway repository.
func (d *Diff) Close() { os.RemoveAll(d.dir) }

// Write shows the changes. A Patch is one that git apply takes.
func (d *Diff) Write(ctx context.Context, out io.Writer, format Format) error {
	cmd := d.git(ctx, append(append([]string{"diff-tree", "-r", d.renames}, format...), "refs/heads/base", "refs/heads/room")...)
	cmd.Stdout = out
	return runGit(cmd)
}

func (d *Diff) git(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.quotePath=false", "-c", "pack.compression=1"}, args...)...)
	cmd.Dir = d.dir
	cmd.Env = []string{"GIT_DIR=" + d.dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	return cmd
}

func (d *Diff) fill(ctx context.Context, w *Workspace, changes []Change) error {
	repo, err := safefs.Open(d.dir)
	if err != nil {
		return err
	}
	defer repo.Close()
	files := map[string]string{"HEAD": symbolic + "refs/heads/none\n", "config": "[core]\n\tbare = true\n", "refs/heads/.keep": "", "objects/info/alternates": ""}
	for _, c := range changes {
		if w.Files[c.Path].InGit {
			files["objects/info/alternates"] = quotePath(filepath.Clean(Objects(w.dir))) + "\n"
		}
	}
	for name, data := range files {
		if err := repo.WriteFile(name, []byte(data)); err != nil {
			return err
		}
	}
	reader, writer := io.Pipe()
	wrote := make(chan error, 1)
	go func() {
		err := w.exportTrees(bufio.NewWriter(writer), changes)
		writer.CloseWithError(err)
		wrote <- err
	}()
	cmd := d.git(ctx, "fast-import", "--quiet", "--done")
	cmd.Stdin = reader
	err = runGit(cmd)
	reader.Close()
	if writeErr := <-wrote; writeErr != nil && writeErr != io.ErrClosedPipe { //nolint:errorlint // only our own pipe's
		return writeErr
	}
	return err
}

// exportTrees writes a stream for git fast-import.
func (w *Workspace) exportTrees(out *bufio.Writer, changes []Change) error {
	const commit = "commit refs/heads/%s\ncommitter room <> 0 +0000\ndata 0\n"
	fmt.Fprintf(out, commit, "base")
	for _, c := range changes {
		var err error
		switch e := w.Files[c.Path]; {
		case c.Status == Added:
		case e.InGit:
			fmt.Fprintf(out, "M %o %s %s\n", e.Base.Kind, e.Base.id(), quotePath(c.Path))
		case e.Ignored || e.Base.Size > maxBase:
			// No base is stored. The project's file equals it, or else there is a conflict anyway.
			if info, statErr := w.host.Stat(c.Path); statErr == nil && kindOf(info.Mode).isFile() && info.Size <= maxChange {
				err = exportFile(out, c.Path, absent, w.host, c.Path)
			} else if c.Status == Deleted {
				fmt.Fprintf(out, "M %o inline %s\ndata 0\n", plain, quotePath(c.Path))
			}
		default:
			err = exportFile(out, c.Path, e.Base.Kind, w.state, baseDir+"/"+e.Base.id())
		}
		if err != nil {
			return err
		}
	}
	fmt.Fprintf(out, commit, "room")
	for _, c := range changes {
		if c.Status == Deleted {
			continue
		}
		if err := exportFile(out, c.Path, absent, w.tree, c.Path); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "done")
	return out.Flush()
}

// exportFile sends a file as the path name, with the kind k or else its own.
func exportFile(out io.Writer, name string, k kind, dir *safefs.Dir, file string) error {
	s, err := openChange(dir, file)
	if err == nil {
		defer s.Close()
		if k == absent {
			k = kindOf(s.Mode)
		}
		fmt.Fprintf(out, "M %o inline %s\ndata %d\n", k, quotePath(name), s.Size)
		_, err = s.copyTo(out)
	}
	if passable(err) {
		return fmt.Errorf("cannot read %s: %s; if the room is running, try again", name, skipFor(name, err).Reason)
	}
	return err
}

// openChange opens a file that was within maxChange a moment ago. A running room may have grown it since.
func openChange(dir *safefs.Dir, name string) (source, error) {
	s, err := openSource(dir, name)
	if err == nil && s.Size > maxChange {
		s.Close()
		return s, errUnstable
	}
	return s, err
}

// quotePath writes a path in git's C style, so that no name can end its line and start a command.
func quotePath(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c == '"' || c == '\\' || c >= 0x7f {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return `"` + b.String() + `"`
}

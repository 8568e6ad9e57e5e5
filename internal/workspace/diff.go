package workspace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// A Format is a way to show changes.
type Format []string

// The formats of a diff.
var (
	Patch      = Format{"--patch", "--binary"}
	Readable   = Format{"--patch"} // as Patch, without the contents of files that are really binary
	Stat       = Format{"--stat"}
	NameStatus = Format{"--name-status"}
)

// A Detail says more of a change than its status does.
type Detail struct {
	OldMode     string `json:"old_mode,omitempty"` // git's: 100644, 100755, or 120000 for a link
	Mode        string `json:"mode,omitempty"`
	RenamedFrom string `json:"renamed_from,omitempty"` // which is also listed, as deleted
	Binary      bool   `json:"binary"`
	Insertions  int    `json:"insertions"`
	Deletions   int    `json:"deletions"`
}

// A Diff is two trees in a throwaway repository, the base and the room's version of some changes. Git formats it.
type Diff struct {
	bare
	renames string
	shown   map[string]content // the room's side
	texts   string             // attributes for files that git takes for binary, and that are nearly all text
}

// Diff reads the changed files. The result no longer needs the workspace, and must be closed.
func (w *Workspace) Diff(ctx context.Context, r *Review) (*Diff, error) {
	d := &Diff{renames: "--find-renames", shown: map[string]content{}}
	if w.config.Running { // a file that shrank or went away would break git's input off
		steps, err := w.freeze(ctx, r)
		if err != nil {
			return nil, err
		}
		for _, s := range steps {
			if s.change.Status != Deleted {
				d.shown[s.Path] = s.to
			}
		}
	}
	changes := r.Files
	if len(changes) == 0 {
		return d, nil
	}
	folders, borrowed := map[string]bool{}, ""
	for _, c := range changes {
		if addParents(folders, c.Path); w.Files[c.Path].InGit {
			borrowed = w.path(objectsDir)
		}
	}
	for _, c := range changes {
		if w.disguised(c.Path) {
			d.texts += quotePath("/"+text.Glob(c.Path)) + " diff\n"
		}
	}
	if slices.ContainsFunc(changes, func(c Change) bool { return folders[c.Path] }) {
		d.renames = "--no-renames" // git apply trips over a renamed link whose place a folder takes
	}
	dir, err := os.MkdirTemp("", "room-diff-")
	if err != nil {
		return nil, err
	}
	if d.bare, err = makeBare(dir, 0, borrowed); err == nil {
		// Not unpacked, which would take another process.
		err = feedGit(d.git(ctx, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--done"), func(out *bufio.Writer) error {
			return w.exportTrees(out, changes, d.shown)
		})
	}
	if err != nil {
		os.RemoveAll(dir)
		return nil, err
	}
	return d, nil
}

// disguised reports whether a file is text with a few zero bytes, which would keep a script out of a diff.
func (w *Workspace) disguised(name string) bool {
	f, _, err := w.own().OpenFile(name)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 8000)) // as far as git looks
	odd := 0
	for _, c := range start {
		if c < '\t' || c > '\r' && c < ' ' {
			odd++
		}
	}
	return slices.Contains(start, 0) && (bytes.HasPrefix(start, []byte("#!")) || odd <= len(start)/20)
}

// Close removes the throwaway repository.
func (d *Diff) Close() { os.RemoveAll(d.dir) }

// Write shows the changes. A Patch is one that git apply takes.
func (d *Diff) Write(ctx context.Context, out io.Writer, format Format) error {
	if d.dir == "" {
		return nil
	}
	attributes := ""
	if slices.Equal(format, Readable) {
		attributes = d.texts
	}
	if err := os.WriteFile(d.dir+"/attributes", []byte(attributes), 0o600); err != nil {
		return err
	}
	cmd := d.git(ctx, slices.Concat([]string{"-c", "core.attributesFile=attributes", "diff-tree", "-r", d.renames}, format, []string{"refs/heads/base", "refs/heads/room"})...)
	cmd.Stdout = out
	return runGit(cmd)
}

// Describe gives each of the diff's changes its Detail.
func (d *Diff) Describe(ctx context.Context, changes []Change) error {
	var out strings.Builder
	if err := d.Write(ctx, &out, Format{"-z", "--raw", "--numstat"}); err != nil {
		return err
	}
	details := map[string]*Detail{}
	for i := range changes {
		changes[i].Detail = &Detail{}
		details[changes[i].Path] = changes[i].Detail
	}
	mode := func(s string) string { return strings.TrimPrefix(strings.TrimPrefix(s, ":"), "000000") }
	var inOrder []*Detail // the counts follow the raw records, in the same order
	for fields := strings.Split(out.String(), "\x00"); len(fields) > 1; fields = fields[1:] {
		if raw := strings.Fields(fields[0]); strings.HasPrefix(fields[0], ":") {
			detail := Detail{OldMode: mode(raw[0]), Mode: mode(raw[1])}
			if fields = fields[1:]; raw[4][0] == 'R' {
				details[fields[0]].OldMode, detail.RenamedFrom, fields = detail.OldMode, fields[0], fields[1:]
			}
			*details[fields[0]], inOrder = detail, append(inOrder, details[fields[0]])
			continue
		}
		detail := inOrder[0]
		_, err := fmt.Sscan(fields[0], &detail.Insertions, &detail.Deletions)
		if detail.Binary, inOrder = err != nil, inOrder[1:]; detail.RenamedFrom != "" {
			fields = fields[2:]
		}
	}
	return nil
}

// WriteCommits shows each commit under review with what it changes. It no longer needs the workspace.
func (r *Review) WriteCommits(ctx context.Context, out io.Writer, format Format) error {
	for _, h := range r.histories {
		cmd := h.bare.git(ctx, slices.Concat([]string{"log", "--reverse", "--topo-order", "--root", "-m", "--src-prefix=a/" + h.at, "--dst-prefix=b/" + h.at}, format, []string{"--ignore-missing", "--stdin"})...)
		cmd.Stdin, cmd.Stdout = revisions([]string{h.roomTip}, h.since), out
		if err := runGit(cmd); err != nil {
			return err
		}
	}
	return nil
}

// importedCommit begins, for git fast-import, the only commit of the branch that it is given.
const importedCommit = "commit refs/heads/%s\ncommitter room <> 0 +0000\ndata 0\n"

// exportTrees writes a stream for git fast-import, and notes what the room's side of it is.
func (w *Workspace) exportTrees(out *bufio.Writer, changes []Change, shown map[string]content) (err error) {
	fmt.Fprintf(out, importedCommit, "base")
	for _, c := range changes {
		switch e := w.Files[c.Path]; {
		case c.Status == Added:
		case e.InGit:
			fmt.Fprintf(out, "M %o %s %s\n", e.Base.Kind, e.Base.id(), quotePath(c.Path))
		case w.has(e.Base) && e.Base.Size <= maxChange:
			_, err = exportFile(out, c.Path, e.Base.Kind, w.state, e.Base.stored())
		default:
			// No base is stored. If the project's file is no longer it, an empty one gives a patch that undoes no edit of the user's.
			if same, info, _ := holds(w.host, c.Path, e.Base, e.Host); same && info.Size <= maxChange {
				_, err = exportFile(out, c.Path, absent, w.host, c.Path)
			} else {
				fmt.Fprintf(out, "M %o inline %s\ndata 0\n", plain, quotePath(c.Path))
			}
		}
		if err != nil {
			return err
		}
	}
	fmt.Fprintf(out, importedCommit, "room")
	for _, c := range changes {
		switch frozen, ok := shown[c.Path]; {
		case c.Status == Deleted:
			shown[c.Path] = content{}
		case ok:
			_, err = exportFile(out, c.Path, frozen.Kind, w.state, frozen.stored())
		default:
			shown[c.Path], err = exportFile(out, c.Path, absent, w.own(), c.Path)
		}
		if err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "done")
	return nil
}

// exportFile sends a file as the path name, with the kind k or else its own.
func exportFile(out io.Writer, name string, k kind, dir safefs.Reader, file string) (c content, err error) {
	s, err := openChange(dir, file)
	if err == nil {
		defer s.Close()
		fmt.Fprintf(out, "M %o inline %s\ndata %d\n", cmp.Or(k, kindOf(s.Mode)), quotePath(name), s.Size)
		c, err = s.copyTo(out)
	}
	if passable(err) {
		return c, fmt.Errorf("cannot read %s: %s; try again", name, skipFor(name, err).Reason)
	}
	return c, err
}

// openChange opens a file that was within maxChange a moment ago. A running room may have grown it since.
func openChange(dir safefs.Reader, name string) (source, error) {
	s, err := openSource(dir, name)
	if err == nil && s.Size > maxChange {
		s.Close()
		return s, errUnstable
	}
	return s, err
}

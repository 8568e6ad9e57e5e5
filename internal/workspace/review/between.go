package review

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// An Opener calls f with a room's workspace.
type Opener func(f func(*store.Workspace) error) error

// A Comparison is how the files of two rooms differ, whatever their bases are.
type Comparison struct {
	Files   []changes.Change `json:"changes"`
	Skipped []scan.Skip      `json:"skipped"` // in either room, and so not compared
}

// Between compares two rooms at the paths, or everywhere if there are none. The Diff leads from the files of one to those
// of the other, and must be closed. Only one room is open at a time, so two comparisons cannot wait for each other.
func Between(ctx context.Context, from, to Opener, paths []string) (Comparison, *Diff, error) {
	c := Comparison{Files: []changes.Change{}, Skipped: []scan.Skip{}}
	var before map[string]content.Digest
	err := from(func(w *store.Workspace) (err error) {
		before, err = c.digests(ctx, w, paths)
		return err
	})
	if err != nil {
		return c, nil, err
	}
	dir, err := os.MkdirTemp("", "room-diff-")
	if err != nil {
		return c, nil, err
	}
	d := &Diff{}
	err = to(func(w *store.Workspace) error {
		after, err := c.digests(ctx, w, paths)
		if err != nil {
			return err
		}
		c.compare(before, after)
		d.renameFlag = renameFlagFor(c.Files)
		if d.Bare, err = w.Project.MakeBare(dir, 0, ""); err != nil {
			return err
		}
		return d.importSide(ctx, w, "room", c.Files, changes.Deleted)
	})
	if err == nil {
		err = from(func(w *store.Workspace) error { return d.importSide(ctx, w, "base", c.Files, changes.Added) })
	}
	if err != nil {
		os.RemoveAll(dir)
		return c, nil, err
	}
	return c, d, nil
}

// digests identifies each of a room's files at the paths, and adds those that it cannot to c.Skipped.
func (c *Comparison) digests(ctx context.Context, w *store.Workspace, paths []string) (map[string]content.Digest, error) {
	changed, err := changes.List(ctx, w)
	if err != nil {
		return nil, err
	}
	files, err := changes.AllFiles(ctx, w, changed)
	if err != nil {
		return nil, err
	}
	c.Skipped = append(c.Skipped, changed.Select(paths).Skipped...)
	digests := map[string]content.Digest{}
	for name, info := range files {
		switch e := w.Files[name]; {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !relpath.IsSelected(paths, name):
		case info.Size > content.MaxChangeSize:
			c.Skipped = append(c.Skipped, scan.SkipFor(name, content.ErrTooLarge))
		case info == e.Room && !e.Assumed:
			digests[name] = e.Base
		default:
			digest, _, err := content.ReadFile(w.View(), name)
			if scan.IsSkippable(err) {
				c.Skipped = append(c.Skipped, scan.SkipFor(name, err))
			} else if err != nil {
				return nil, err
			}
			digests[name] = digest
		}
	}
	return digests, nil
}

// compare fills c.Files from the two rooms' digests.
func (c *Comparison) compare(before, after map[string]content.Digest) {
	scan.SortSkips(c.Skipped)
	c.Skipped = slices.Compact(c.Skipped)
	skipped := map[string]bool{}
	for _, s := range c.Skipped {
		skipped[s.Path] = true
	}
	names := slices.Concat(xmaps.SortedKeys(before), xmaps.SortedKeys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		status := changes.Modified
		switch {
		case before[name] == after[name] || relpath.IsCovered(skipped, name):
			continue
		case before[name].Kind == content.Absent:
			status = changes.Added
		case after[name].Kind == content.Absent:
			status = changes.Deleted
		}
		c.Files = append(c.Files, changes.Change{Path: name, Status: status})
	}
}

// importSide commits one room's version of the changes to a branch. That room lacks those with the status absent.
func (d *Diff) importSide(ctx context.Context, w *store.Workspace, branch string, changed []changes.Change, absent changes.Status) error {
	d.markText(w.View(), changed)
	return git.Feed(d.Git(ctx, "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--done"), func(out *bufio.Writer) error {
		fmt.Fprintf(out, git.ImportedCommit, branch)
		for _, c := range changed {
			if c.Status == absent {
				continue
			}
			if _, err := merge.ExportFile(out, c.Path, content.Absent, w.View(), c.Path); err != nil {
				return err
			}
		}
		fmt.Fprintln(out, "done")
		return nil
	})
}

// markText has git show as text those of the changed files that only pose as binary.
func (d *Diff) markText(files safefs.Reader, changed []changes.Change) {
	for _, c := range changed {
		if isDisguisedText(files, c.Path) {
			d.textAttributes += git.QuotePath("/"+text.Glob(c.Path)) + " diff\n"
		}
	}
}

// renameFlagFor says whether git may look for renames. Git apply trips over a renamed link whose place a folder takes.
func renameFlagFor(changed []changes.Change) string {
	folders := map[string]bool{}
	for _, c := range changed {
		relpath.AddParents(folders, c.Path)
	}
	if slices.ContainsFunc(changed, func(c changes.Change) bool { return folders[c.Path] }) {
		return "--no-renames"
	}
	return "--find-renames"
}

package changes

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Ignoring decides only what a plain diff shows. This file finds the room's work among ignored files, so
// that a review can name it, and makes ordinary changes of those that the user names.

var (
	// CacheFolders and the folders that hold one of cacheMarkers are filled by tools, and never named as work.
	CacheFolders = []string{
		"node_modules", "site-packages", "bower_components", "__pycache__", ".venv", ".tox", ".gradle", ".terraform",
		".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".yarn", ".pnpm-store",
	}
	CacheMarkers = []string{"CACHEDIR.TAG", "pyvenv.cfg"}
	// What is in outputFolders, or ends in one of outputSuffixes, is likely to have been built. It is named last.
	OutputFolders  = []string{"build", "dist", "out", "target", "bin", "obj", "coverage", "vendor", "_build", ".cache"}
	outputSuffixes = []string{".o", ".a", ".so", ".d", ".pyc", ".class", ".map", ".tsbuildinfo", ".log", ".swp"}
)

// An origin is a guess at who made a file, from where it is.
type origin int

const (
	notIgnored origin = iota
	handMade
	buildOutput
	cached
)

// An IgnoredFile is one that is new or changed in the room, and that a plain diff leaves out.
type IgnoredFile struct {
	Name string
	Top  string // the outermost ignored path on the way to it
	safefs.Info
	Origin origin
}

func isCache(root safefs.Reader, dir string) bool {
	return slices.Contains(CacheFolders, path.Base(dir)) || slices.ContainsFunc(CacheMarkers, func(marker string) bool {
		_, err := root.Stat(dir + "/" + marker)
		return err == nil
	})
}

// IsTaggedCache follows https://bford.info/cachedir/. Python's environments have the tag too, and nothing makes them again.
func IsTaggedCache(root safefs.Reader, dir string) bool {
	tag, _ := root.ReadFile(dir+"/CACHEDIR.TAG", 4096)
	if !bytes.HasPrefix(tag, []byte("Signature: 8a477f597d28d172789f06886806bc55")) {
		return false
	}
	_, err := root.Stat(dir + "/pyvenv.cfg")
	return err != nil
}

// OriginOf judges an ignored file by the part of its path that begins at top.
func OriginOf(name, top string) origin {
	below := relpath.Join(path.Base(top), strings.TrimPrefix(name, top+"/"))
	if name != top && relpath.HasPart(relpath.Parent(below), OutputFolders) || slices.Contains(outputSuffixes, path.Ext(name)) {
		return buildOutput
	}
	return handMade
}

// ignoredWork lists the ignored files that the room has made or changed. In caches it looks only at those
// for which inCaches is true, and with nil it does not enter them. Those it also compares closely, wherever they are.
func ignoredWork(ctx context.Context, w *store.Workspace, l *RoomScan, inCaches func(name string) bool) ([]IgnoredFile, error) {
	if m, ok := w.Mode.(RunCollector); ok {
		return m.IgnoredInProject(l)
	}
	var work []IgnoredFile
	for _, top := range xmaps.SortedKeys(l.Items) {
		if !l.Unwatched(top) || l.Entered[top] {
			continue
		}
		files, err := filesBelow(ctx, w, l, top, inCaches)
		if err != nil {
			return nil, err
		} else if len(files) == 0 {
			continue
		}
		listed, err := DepListingAbove(w, top)
		if err != nil {
			return nil, err
		}
		for _, f := range files {
			if isWork(w, f, cmp.Or(w.Files[f.Name], listed[f.Name]), inCaches == nil || !inCaches(f.Name)) {
				work = append(work, f)
			}
		}
	}
	return work, nil
}

// filesBelow lists the files that the room's own tree has at or below an ignored path.
func filesBelow(ctx context.Context, w *store.Workspace, l *RoomScan, top string, inCaches func(name string) bool) ([]IgnoredFile, error) {
	found := &scan.Listing{Items: map[string]scan.Item{top: l.Items[top]}}
	caches := map[string]bool{}
	if l.Items[top].Mode.IsDir() {
		if caches[top] = isCache(w.View(), top); caches[top] && inCaches == nil {
			return nil, nil
		}
		enter := func(dir string, _ bool) bool {
			return !l.WorkTrees[dir] && (inCaches != nil || !isCache(w.View(), dir))
		}
		var err error
		if found, err = (scan.Scanner{Root: w.Tree, Reserved: w.Project.Reserved, Enter: enter}).Scan(ctx, top); err != nil {
			return nil, err
		}
	}
	for _, dir := range xmaps.SortedKeys(found.Entered) {
		caches[dir] = inCaches != nil && (caches[relpath.Parent(dir)] || isCache(w.View(), dir))
	}
	var files []IgnoredFile
	for _, name := range xmaps.SortedKeys(found.Items) {
		f := IgnoredFile{name, top, found.Items[name].Info, OriginOf(name, top)}
		if caches[relpath.Parent(name)] {
			f.Origin = cached
		}
		if content.KindOf(f.Mode).IsFile() && !w.IsMountPoint(name, f.Info) && (f.Origin != cached || inCaches(name)) {
			files = append(files, f)
		}
	}
	return files, nil
}

// DepFolderAt names the bulk that is at or above a path, or gives "".
func DepFolderAt(w *store.Workspace, name string) string {
	for ; name != "."; name = relpath.Parent(name) {
		if w.Files[name].IsDepFolder() {
			return name
		}
	}
	return ""
}

// DepListingAbove gives the entries of the bulk that a path is in, if it is in one.
func DepListingAbove(w *store.Workspace, name string) (map[string]store.Entry, error) {
	if bulk := DepFolderAt(w, name); bulk != "" {
		return deps.ReadListing(w, bulk)
	}
	return nil, nil
}

// isWork reports whether an ignored file is neither as the room was given it nor as the project has it. Only where it is
// to be quick does it go by size and time, which two versions of a package's file can share.
func isWork(w *store.Workspace, f IgnoredFile, base store.Entry, quick bool) bool {
	for _, source := range []*safefs.Dir{w.Host, w.Lower} {
		info, err := source.Stat(f.Name)
		if err != nil || info.Size != f.Size || info.Mtime != f.Mtime || content.KindOf(info.Mode) != content.KindOf(f.Mode) { // copies keep their times
			continue
		}
		if quick || sameContent(w, source, f.Name) {
			return false
		}
	}
	if same, _, _ := content.Matches(w.Tree, f.Name, base.Base, base.Room); same {
		return false
	}
	if info, err := w.Host.Stat(f.Name); err != nil || info.Size != f.Size {
		return true
	}
	return !sameContent(w, w.Host, f.Name)
}

// sameContent reports whether another folder has at a path what the tree has.
func sameContent(w *store.Workspace, other *safefs.Dir, name string) bool {
	ours, _, err := content.Read(w.Tree, name)
	same, _, _ := content.Matches(other, name, ours, content.NoInfo)
	return err == nil && same
}

// leftOut names ignored work briefly: a folder stands for its files if they are many, and build output comes last.
func leftOut(work []IgnoredFile) []string {
	const few = 3
	counts := map[string]int{}
	for _, f := range work {
		counts[f.Top]++
	}
	work = slices.Clone(work)
	slices.SortStableFunc(work, func(a, b IgnoredFile) int { return cmp.Compare(a.Origin, b.Origin) })
	var names []string
	named := map[string]bool{}
	for _, f := range work {
		name := f.Name
		if counts[f.Top] > few {
			name = f.Top + "/"
		}
		if !named[name] {
			named[name] = true
			names = append(names, name)
		}
	}
	return names
}

// standsForIgnored reports whether to name a path is to ask for the ignored files there. For a folder with files of the
// project's, the project's own rules must say so. The room could otherwise make any folder's name take more than a diff showed.
func standsForIgnored(w *store.Workspace, name string) bool {
	if name == "." || !store.IgnoredInRoom(w, name) {
		return false
	}
	if w.Traits.InPlace || store.IgnoredBy(w, w.Host, name) {
		return true
	}
	for file, e := range w.Files {
		if e.Watched() && file != name && hostpath.Within(file, name) {
			return false
		}
	}
	return true
}

// ListAt is Changes for a review. Of the paths, those that are ignored count as if they were not.
func ListAt(ctx context.Context, w *store.Workspace, paths []string) (Set, error) {
	c, err := List(ctx, w)
	if err != nil {
		return c, err
	}
	named := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return !standsForIgnored(w, name) })
	isNamed := func(name string) bool { return len(named) > 0 && relpath.IsSelected(named, name) }
	var inCaches func(string) bool
	if len(named) > 0 {
		inCaches = isNamed
	}
	work, err := ignoredWork(ctx, w, c.scan, inCaches)
	if err != nil {
		return c, err
	}
	listed := map[string]bool{}
	for _, f := range c.Files {
		listed[f.Path] = true
	}
	var taken []string
	var rest []IgnoredFile
	for _, f := range work {
		switch {
		case listed[f.Name]:
		case isNamed(f.Name):
			taken = append(taken, f.Name)
		case relpath.IsSelected(paths, f.Name) && (!relpath.IsCovered(w.Hidden, f.Name) || relpath.IsCovered(w.LeftOut, f.Name)):
			rest = append(rest, f)
		}
	}
	c.IgnoredPaths = leftOut(rest)
	c.Ignored = len(c.IgnoredPaths)
	deleted, err := ignoredDeletions(ctx, w, named)
	if err == nil {
		err = takeIgnored(ctx, w, &c, append(taken, deleted...))
	}
	if err == nil {
		err = markUntracked(ctx, w, c.Files)
	}
	return c, err
}

// An IgnoredBaseFinder finds the bases of ignored files, which the manifest lacks until a review needs them. Every Mode is one.
type IgnoredBaseFinder interface {
	// FindIgnoredBases brings into the manifest what is known of some ignored files. It returns those that can be compared
	// with a base, and notes in c why the others cannot.
	FindIgnoredBases(ctx context.Context, c *Set, names []string) ([]string, error)
	// FindIgnoredBasesBelow brings into the manifest the ignored files at or below top that the room may have deleted.
	FindIgnoredBasesBelow(ctx context.Context, top string) error
}

// ignoredDeletions lists the ignored files at or below some paths that the room was given and no longer has.
func ignoredDeletions(ctx context.Context, w *store.Workspace, named []string) ([]string, error) {
	given := map[string]bool{}
	for _, top := range named {
		if err := w.Mode.(IgnoredBaseFinder).FindIgnoredBasesBelow(ctx, top); err != nil {
			return nil, err
		}
		for name, e := range w.Files {
			if e.Ignored && e.Base.Kind.IsFile() && hostpath.Within(name, top) && !relpath.IsCovered(w.Hidden, name) {
				given[name] = true
			}
		}
	}
	return slices.DeleteFunc(xmaps.SortedKeys(given), func(name string) bool {
		info, err := w.View().Stat(name)
		return !safefs.Absent(err) && !info.Mode.IsDir()
	}), nil
}

// takeIgnored adds ignored paths to the changes, as far as they differ from their bases.
func takeIgnored(ctx context.Context, w *store.Workspace, c *Set, names []string) error {
	if len(names) == 0 {
		return nil
	}
	names, err := w.Mode.(IgnoredBaseFinder).FindIgnoredBases(ctx, c, names)
	if err != nil {
		return err
	}
	var suspects []Change
	for _, name := range names {
		info, err := w.View().Stat(name)
		if safefs.Absent(err) || info.Mode.IsDir() {
			suspects = append(suspects, Change{Path: name, Status: Deleted})
		} else if change, ok := suspect(w, name, scan.Item{Info: info}, c); ok {
			suspects = append(suspects, change)
		}
	}
	_, err = judge(ctx, w, suspects, c)
	return err
}

// TakeFromListings removes those of some paths that are in bulks from the listings, and hands each one's entry to take.
func TakeFromListings(w *store.Workspace, names []string, take func(name string, listed store.Entry)) error {
	inBulk := map[string][]string{}
	for _, name := range names {
		if bulk := DepFolderAt(w, relpath.Parent(name)); bulk != "" {
			inBulk[bulk] = append(inBulk[bulk], name)
		}
	}
	for bulk, names := range inBulk {
		entries, err := deps.ReadListing(w, bulk)
		if err != nil {
			return err
		}
		for _, name := range names {
			take(name, entries[name])
			delete(entries, name)
		}
		if err := store.WriteGob(w, deps.ListingFile(bulk), entries); err != nil {
			return err
		}
	}
	return nil
}

// markUntracked notes which of the deleted files the project's git does not have.
func markUntracked(ctx context.Context, w *store.Workspace, changes []Change) error {
	var deleted []string
	for _, c := range changes {
		if c.Status == Deleted {
			deleted = append(deleted, c.Path)
		}
	}
	staged, err := history.StagedAt(ctx, w, deleted)
	for i, c := range changes {
		changes[i].NotInGit = c.Status == Deleted && staged[c.Path] == ""
	}
	return err
}

package workspace

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// Ignoring decides only what a plain diff shows. This file finds the room's work among ignored files, so
// that a review can name it, and makes ordinary changes of those that the user names.

var (
	// cacheFolders and the folders that hold one of cacheMarkers are filled by tools, and never named as work.
	cacheFolders = []string{
		"node_modules", "site-packages", "bower_components", "__pycache__", ".venv", ".tox", ".gradle", ".terraform",
		".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".yarn", ".pnpm-store",
	}
	cacheMarkers = []string{"CACHEDIR.TAG", "pyvenv.cfg"}
	// What is in outputFolders, or ends in one of outputSuffixes, is likely to have been built. It is named last.
	outputFolders  = []string{"build", "dist", "out", "target", "bin", "obj", "coverage", "vendor", "_build", ".cache"}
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

// An ignoredFile is one that is new or changed in the room, and that a plain diff leaves out.
type ignoredFile struct {
	name string
	top  string // the outermost ignored path on the way to it
	safefs.Info
	origin origin
}

func isCache(root safefs.Reader, dir string) bool {
	return slices.Contains(cacheFolders, path.Base(dir)) || slices.ContainsFunc(cacheMarkers, func(marker string) bool {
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

// originOf judges an ignored file by the part of its path that begins at top.
func originOf(name, top string) origin {
	below := join(path.Base(top), strings.TrimPrefix(name, top+"/"))
	if name != top && hasPart(parent(below), outputFolders) || slices.Contains(outputSuffixes, path.Ext(name)) {
		return buildOutput
	}
	return handMade
}

// ignoredWork lists the ignored files that the room has made or changed. In caches it looks only at those
// for which inCaches is true, and with nil it does not enter them. Those it also compares closely, wherever they are.
func (w *Workspace) ignoredWork(ctx context.Context, l *roomScan, inCaches func(name string) bool) ([]ignoredFile, error) {
	if m, ok := w.mode.(runCollector); ok {
		return m.ignoredInProject(l)
	}
	var work []ignoredFile
	for _, top := range sortedKeys(l.items) {
		if !l.unwatched(top) || l.entered[top] {
			continue
		}
		files, err := w.filesBelow(ctx, l, top, inCaches)
		if err != nil {
			return nil, err
		} else if len(files) == 0 {
			continue
		}
		listed, err := w.listedAbove(top)
		if err != nil {
			return nil, err
		}
		for _, f := range files {
			if w.isWork(f, cmp.Or(w.Files[f.name], listed[f.name]), inCaches == nil || !inCaches(f.name)) {
				work = append(work, f)
			}
		}
	}
	return work, nil
}

// filesBelow lists the files that the room's own tree has at or below an ignored path.
func (w *Workspace) filesBelow(ctx context.Context, l *roomScan, top string, inCaches func(name string) bool) ([]ignoredFile, error) {
	found := &listing{items: map[string]item{top: l.items[top]}}
	caches := map[string]bool{}
	if l.items[top].Mode.IsDir() {
		if caches[top] = isCache(w.view(), top); caches[top] && inCaches == nil {
			return nil, nil
		}
		enter := func(dir string, _ bool) bool {
			return !l.workTrees[dir] && (inCaches != nil || !isCache(w.view(), dir))
		}
		var err error
		if found, err = (scanner{root: w.tree, reserved: w.project.reserved, enter: enter}).scan(ctx, top); err != nil {
			return nil, err
		}
	}
	for _, dir := range sortedKeys(found.entered) {
		caches[dir] = inCaches != nil && (caches[parent(dir)] || isCache(w.view(), dir))
	}
	var files []ignoredFile
	for _, name := range sortedKeys(found.items) {
		f := ignoredFile{name, top, found.items[name].Info, originOf(name, top)}
		if caches[parent(name)] {
			f.origin = cached
		}
		if kindOf(f.Mode).isFile() && !w.isMountPoint(name, f.Info) && (f.origin != cached || inCaches(name)) {
			files = append(files, f)
		}
	}
	return files, nil
}

// bulkAt names the bulk that is at or above a path, or gives "".
func (w *Workspace) bulkAt(name string) string {
	for ; name != "."; name = parent(name) {
		if w.Files[name].isBulk() {
			return name
		}
	}
	return ""
}

// listedAbove gives the entries of the bulk that a path is in, if it is in one.
func (w *Workspace) listedAbove(name string) (map[string]entry, error) {
	if bulk := w.bulkAt(name); bulk != "" {
		return w.readListing(bulk)
	}
	return nil, nil
}

// isWork reports whether an ignored file is neither as the room was given it nor as the project has it. Only where it is
// to be quick does it go by size and time, which two versions of a package's file can share.
func (w *Workspace) isWork(f ignoredFile, base entry, quick bool) bool {
	for _, source := range []*safefs.Dir{w.host, w.lower} {
		info, err := source.Stat(f.name)
		if err != nil || info.Size != f.Size || info.Mtime != f.Mtime || kindOf(info.Mode) != kindOf(f.Mode) { // copies keep their times
			continue
		}
		if quick || w.sameContent(source, f.name) {
			return false
		}
	}
	if same, _, _ := holds(w.tree, f.name, base.Base, base.Room); same {
		return false
	}
	if info, err := w.host.Stat(f.name); err != nil || info.Size != f.Size {
		return true
	}
	return !w.sameContent(w.host, f.name)
}

// sameContent reports whether another folder has at a path what the tree has.
func (w *Workspace) sameContent(other *safefs.Dir, name string) bool {
	ours, _, err := read(w.tree, name)
	same, _, _ := holds(other, name, ours, noInfo)
	return err == nil && same
}

// leftOut names ignored work briefly: a folder stands for its files if they are many, and build output comes last.
func leftOut(work []ignoredFile) []string {
	const few = 3
	counts := map[string]int{}
	for _, f := range work {
		counts[f.top]++
	}
	work = slices.Clone(work)
	slices.SortStableFunc(work, func(a, b ignoredFile) int { return cmp.Compare(a.origin, b.origin) })
	var names []string
	named := map[string]bool{}
	for _, f := range work {
		name := f.name
		if counts[f.top] > few {
			name = f.top + "/"
		}
		if !named[name] {
			named[name] = true
			names = append(names, name)
		}
	}
	return names
}

// ignores reports whether the room's rules match a path, or for a folder whatever is put in it.
func (w *Workspace) ignores(name string) bool { return w.ignoredBy(w.view(), name) }

// standsForIgnored reports whether to name a path is to ask for the ignored files there. For a folder with files of the
// project's, the project's own rules must say so. The room could otherwise make any folder's name take more than a diff showed.
func (w *Workspace) standsForIgnored(name string) bool {
	if name == "." || !w.ignores(name) {
		return false
	}
	if w.traits.InPlace || w.ignoredBy(w.host, name) {
		return true
	}
	for file, e := range w.Files {
		if e.watched() && file != name && hostpath.Within(file, name) {
			return false
		}
	}
	return true
}

// ignoredBy is ignores for the rules in one side's files.
func (w *Workspace) ignoredBy(side safefs.Reader, name string) bool {
	info, err := w.view().Stat(name)
	if err != nil {
		info, _ = w.host.Stat(name)
	}
	return w.Git.ignores(side, name, info.Mode.IsDir())
}

// ignores reports whether the rules in a tree match a path, or for a folder whatever is put in it.
func (g *gitState) ignores(root safefs.Reader, name string, isFolder bool) bool {
	if isFolder {
		name += "/\x01" // a name that only a wildcard matches
	}
	rules, dir := ignoreRules{}.with(".", g.Excludes), "."
	for part := range strings.SplitSeq(name, "/") {
		if g.Submodules[dir] {
			rules = nil
		}
		if file, err := root.ReadFile(join(dir, ignoreFile), maxIgnoreFile); err == nil {
			rules = rules.with(dir, string(file))
		}
		dir = join(dir, part)
		if rules.match(dir, dir != name) {
			return true
		}
	}
	return false
}

// changesAt is Changes for a review. Of the paths, those that are ignored count as if they were not.
func (w *Workspace) changesAt(ctx context.Context, paths []string) (Changes, error) {
	c, err := w.Changes(ctx)
	if err != nil {
		return c, err
	}
	named := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return !w.standsForIgnored(name) })
	isNamed := func(name string) bool { return len(named) > 0 && selected(named, name) }
	var inCaches func(string) bool
	if len(named) > 0 {
		inCaches = isNamed
	}
	work, err := w.ignoredWork(ctx, c.scan, inCaches)
	if err != nil {
		return c, err
	}
	listed := map[string]bool{}
	for _, f := range c.Files {
		listed[f.Path] = true
	}
	var taken []string
	var rest []ignoredFile
	for _, f := range work {
		switch {
		case listed[f.name]:
		case isNamed(f.name):
			taken = append(taken, f.name)
		case selected(paths, f.name) && (!covered(w.Hidden, f.name) || covered(w.LeftOut, f.name)):
			rest = append(rest, f)
		}
	}
	c.IgnoredPaths = leftOut(rest)
	c.Ignored = len(c.IgnoredPaths)
	deleted, err := w.ignoredDeletions(ctx, named)
	if err == nil {
		err = w.takeIgnored(ctx, &c, append(taken, deleted...))
	}
	if err == nil {
		err = w.markUntracked(ctx, c.Files)
	}
	return c, err
}

// An ignoredBaser finds the bases of ignored files, which the manifest lacks until a review needs them. Every Mode is one.
type ignoredBaser interface {
	// baseIgnored brings into the manifest what is known of some ignored files. It returns those that can be compared
	// with a base, and notes in c why the others cannot.
	baseIgnored(ctx context.Context, c *Changes, names []string) ([]string, error)
	// baseIgnoredBelow brings into the manifest the ignored files at or below top that the room may have deleted.
	baseIgnoredBelow(ctx context.Context, top string) error
}

// ignoredDeletions lists the ignored files at or below some paths that the room was given and no longer has.
func (w *Workspace) ignoredDeletions(ctx context.Context, named []string) ([]string, error) {
	given := map[string]bool{}
	for _, top := range named {
		if err := w.mode.(ignoredBaser).baseIgnoredBelow(ctx, top); err != nil {
			return nil, err
		}
		for name, e := range w.Files {
			if e.Ignored && e.Base.Kind.isFile() && hostpath.Within(name, top) && !covered(w.Hidden, name) {
				given[name] = true
			}
		}
	}
	return slices.DeleteFunc(sortedKeys(given), func(name string) bool {
		info, err := w.view().Stat(name)
		return !safefs.Absent(err) && !info.Mode.IsDir()
	}), nil
}

// takeIgnored adds ignored paths to the changes, as far as they differ from their bases.
func (w *Workspace) takeIgnored(ctx context.Context, c *Changes, names []string) error {
	if len(names) == 0 {
		return nil
	}
	names, err := w.mode.(ignoredBaser).baseIgnored(ctx, c, names)
	if err != nil {
		return err
	}
	var suspects []Change
	for _, name := range names {
		info, err := w.view().Stat(name)
		if safefs.Absent(err) || info.Mode.IsDir() {
			suspects = append(suspects, Change{Path: name, Status: Deleted})
		} else if change, ok := w.suspect(name, item{Info: info}, c); ok {
			suspects = append(suspects, change)
		}
	}
	_, err = w.judge(ctx, suspects, c)
	return err
}

// unlist moves the entries of the steps' paths from the listings of bulks, where a start has put them, to the
// manifest. A base that undo takes back would otherwise still be found there.
func (w *Workspace) unlist(steps []*effect) error {
	var names []string
	for _, s := range steps {
		names = append(names, s.Path)
	}
	return w.takeFromListings(names, func(name string, listed entry) {
		if _, newer := w.Files[name]; !newer {
			w.setBase(name, listed)
		}
	})
}

// takeFromListings removes those of some paths that are in bulks from the listings, and hands each one's entry to take.
func (w *Workspace) takeFromListings(names []string, take func(name string, listed entry)) error {
	inBulk := map[string][]string{}
	for _, name := range names {
		if bulk := w.bulkAt(parent(name)); bulk != "" {
			inBulk[bulk] = append(inBulk[bulk], name)
		}
	}
	for bulk, names := range inBulk {
		entries, err := w.readListing(bulk)
		if err != nil {
			return err
		}
		for _, name := range names {
			take(name, entries[name])
			delete(entries, name)
		}
		if err := writeGob(w, listingFile(bulk), entries); err != nil {
			return err
		}
	}
	return nil
}

// markUntracked notes which of the deleted files the project's git does not have.
func (w *Workspace) markUntracked(ctx context.Context, changes []Change) error {
	var deleted []string
	for _, c := range changes {
		if c.Status == Deleted {
			deleted = append(deleted, c.Path)
		}
	}
	staged, err := w.stagedAt(ctx, deleted)
	for i, c := range changes {
		changes[i].NotInGit = c.Status == Deleted && staged[c.Path] == ""
	}
	return err
}

package changes

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Ignoring decides only what a plain diff shows. This file finds the room's work among ignored files, so
// that a review can name it, and makes ordinary changes of those that the user names.

var (
	// CacheFolders names the folders that tools fill. Their files are never reported as work.
	CacheFolders = []string{
		"node_modules", "site-packages", "bower_components", "__pycache__", ".venv", ".tox", ".gradle", ".terraform",
		".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".yarn", ".pnpm-store",
	}
	// CacheMarkers names the files that make any folder count as one of CacheFolders.
	CacheMarkers = []string{"CACHEDIR.TAG", "pyvenv.cfg"}
	// OutputFolders and outputSuffixes mark the files that are likely to have been built. A review names those last.
	OutputFolders  = []string{"build", "dist", "out", "target", "bin", "obj", "coverage", "vendor", "_build", ".cache"}
	outputSuffixes = []string{".o", ".a", ".so", ".d", ".pyc", ".class", ".map", ".tsbuildinfo", ".log", ".swp"}
)

// An Origin is a guess at who made a file, from where it is.
type Origin int

const (
	notIgnored Origin = iota
	handMade
	buildOutput
	cached
)

// An IgnoredFile is an ignored file that is new or changed in the room, and that a plain diff leaves out.
type IgnoredFile struct {
	Name string
	Top  string // the outermost ignored path on the way to it
	safefs.Info
	Origin Origin
}

func isCache(root safefs.Reader, dir string) bool {
	return slices.Contains(CacheFolders, path.Base(dir)) || slices.ContainsFunc(CacheMarkers, func(marker string) bool {
		_, err := root.Stat(dir + "/" + marker)
		return err == nil
	})
}

// IsTaggedCache reports whether dir is marked as a cache, as in https://bford.info/cachedir/. A Python environment has
// the tag too but does not count, since nothing makes it again.
func IsTaggedCache(root safefs.Reader, dir string) bool {
	tag, _ := root.ReadFile(dir+"/CACHEDIR.TAG", 4096)
	if !bytes.HasPrefix(tag, []byte("Signature: 8a477f597d28d172789f06886806bc55")) {
		return false
	}
	_, err := root.Stat(dir + "/pyvenv.cfg")
	return err != nil
}

// OriginOf guesses the origin of an ignored file, from the part of its path that begins at top.
func OriginOf(name, top string) Origin {
	below := relpath.Join(path.Base(top), strings.TrimPrefix(name, top+"/"))
	if name != top && relpath.HasPart(relpath.Parent(below), OutputFolders) || slices.Contains(outputSuffixes, path.Ext(name)) {
		return buildOutput
	}
	return handMade
}

// ignoredWork lists the ignored files that the room has made or changed. If inCaches is nil, it does not enter caches.
// Otherwise it takes from caches the files for which inCaches is true, and compares those by content wherever they are.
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
			quick := inCaches == nil || !inCaches(f.Name)
			if isWork(w, f, cmp.Or(w.Files[f.Name], listed[f.Name]), quick) {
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
		caches[top] = isCache(w.View(), top)
		if caches[top] && inCaches == nil {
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
		f := IgnoredFile{Name: name, Top: top, Info: found.Items[name].Info, Origin: OriginOf(name, top)}
		if caches[relpath.Parent(name)] {
			f.Origin = cached
		}
		if content.KindOf(f.Mode).IsFile() && !w.IsMountPoint(name, f.Info) && (f.Origin != cached || inCaches(name)) {
			files = append(files, f)
		}
	}
	return files, nil
}

// isWork reports whether an ignored file is neither as the room was given it nor as the project has it. With quick, an
// equal size and time count as the same file, although two versions of a package's file can share both.
func isWork(w *store.Workspace, f IgnoredFile, base store.Entry, quick bool) bool {
	for _, source := range []*safefs.Dir{w.Host, w.Lower} {
		info, err := source.Stat(f.Name)
		// A copy keeps the time of its source.
		if err != nil || info.Size != f.Size || info.Mtime != f.Mtime || content.KindOf(info.Mode) != content.KindOf(f.Mode) {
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

// summarise names ignored work briefly: a folder stands for its files if they are many, and build output comes last.
func summarise(work []IgnoredFile) []string {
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

package discard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// A Difference is a path at which the room is not as it was given, whether git ignores it or not. A folder that
// the room has made is one Difference.
type Difference struct {
	Path   string         `json:"path"`
	Status changes.Status `json:"status"`
	Size   int64          `json:"size"` // bytes of the room's version

	base store.Entry // what the room was given, if that is recorded
	Mark bool        `json:"-"` // the tree has only an overlay's whiteout or opaque folder there
}

// A Differ compares the room's tree with its base. Unlike [changes.List] it writes nothing, so it works on a full disk.
type Differ struct {
	*store.Workspace
	given   map[string]store.Entry // the manifest's entries, and those of the dependency folders
	folders map[string]bool        // the folders above those
	below   *safefs.Dir            // the layer under the tree, if there is one
	gitDirs map[string]bool        // the room's .git for each of the project's repositories
	found   map[string]Difference
}

// NewDiffer returns a Differ for the given paths. It reads the listings of the dependency folders that overlap them.
func NewDiffer(w *store.Workspace, paths []string) (*Differ, error) {
	d := &Differ{
		Workspace: w,
		given:     map[string]store.Entry{},
		folders:   map[string]bool{},
		below:     w.Mode.Below(),
		gitDirs:   map[string]bool{},
		found:     map[string]Difference{},
	}
	for _, r := range w.Repos() {
		d.gitDirs[r.DotGit()] = true
		relpath.AddParents(d.folders, r.DotGit())
	}
	for _, depFolder := range deps.FolderNames(w) {
		if slices.ContainsFunc(paths, func(p string) bool { return hostpath.Overlap(p, depFolder) }) {
			entries, err := deps.ReadListing(w, depFolder)
			if err != nil {
				return nil, err
			}
			maps.Copy(d.given, entries)
		}
	}
	// A listing may still have what has been hidden since, which must not be put back.
	maps.DeleteFunc(d.given, func(name string, _ store.Entry) bool { return relpath.IsCovered(w.Hidden, name) })
	maps.Copy(d.given, w.Files)
	for name, e := range d.given {
		if e.Base.Kind == content.Folder {
			d.folders[name] = true
		}
	}
	for name := range d.given {
		relpath.AddParents(d.folders, name)
	}
	return d, nil
}

// Differences lists the differences at and below the paths, sorted by path.
func (d *Differ) Differences(ctx context.Context, paths []string) ([]Difference, error) {
	for _, top := range paths {
		if relpath.IsCovered(d.gitDirs, top) {
			return nil, fmt.Errorf("%s is the room's git; change that with git, in %s", top, d.Command("run"))
		}
		if cover := d.coverAbove(top); cover != "" && d.given[top].Base.Kind == content.Absent && !d.folders[top] {
			return nil, fmt.Errorf("the room has removed or replaced %s as a whole; name that", cover)
		}
		if info, err := d.Tree.Stat(top); err == nil {
			if err := d.visit(ctx, top, info); err != nil {
				return nil, err
			}
		}
	}
	for name, e := range d.given {
		if !relpath.IsSelected(paths, name) || relpath.IsCovered(d.Hidden, name) || d.found[name].Status == changes.Modified {
			continue
		}
		info, err := d.OwnView().Stat(name)
		if e.Base.Kind.IsFile() && (safefs.Absent(err) || info.Mode.IsDir()) || e.IsDepFolder() && safefs.Absent(err) {
			d.found[name] = Difference{Path: name, Status: changes.Deleted, Size: d.found[name].Size, base: e}
		}
	}
	list := slices.Collect(maps.Values(d.found))
	slices.SortFunc(list, func(a, b Difference) int { return strings.Compare(a.Path, b.Path) })
	return list, nil
}

// coverAbove names the folder above a path that keeps the lower layer's version of that path from showing, or gives "".
func (d *Differ) coverAbove(name string) (cover string) {
	if d.infoBelow(name) == content.NoInfo {
		return ""
	}
	layers := safefs.Union{Upper: d.Tree, Lower: d.below}
	for dir := relpath.Parent(name); !layers.ShowsLower(dir); dir = relpath.Parent(dir) {
		cover = dir
	}
	return cover
}

// infoBelow returns what the layer under the tree has at name, or NoInfo.
func (d *Differ) infoBelow(name string) safefs.Info {
	if d.below == nil || relpath.IsCovered(d.Hidden, name) {
		return content.NoInfo
	}
	info, _ := d.below.Stat(name)
	return info
}

// visit records how the tree's entry at name differs from what the room was given, and enters it if it is a given
// folder.
func (d *Differ) visit(ctx context.Context, name string, info safefs.Info) error {
	base, below := d.given[name], d.infoBelow(name)
	change := Difference{Path: name, Status: changes.Added, Size: info.Size, base: base}
	if base.Base.Kind.IsFile() || content.KindOf(below.Mode).IsFile() && below != content.NoInfo {
		change.Status = changes.Modified
	}
	switch {
	case d.gitDirs[name] || d.IsMountPoint(name, info):
		return nil
	case info.Whiteout():
		change.Status = changes.Deleted
		change.Mark = true
	case info.Mode.IsDir() && (name == "." || d.folders[name] || below.Mode.IsDir()):
		if below.Mode.IsDir() && d.Tree.Layer().Opaque(name) {
			d.found[name] = Difference{Path: name, Status: changes.Modified, Mark: true}
		}
		return d.visitFolder(ctx, name)
	case info.Mode.IsDir():
		change.Size = scan.Weigh(d.Tree, name).Total
	case d.isAsGiven(name, base):
		return nil
	}
	d.found[name] = change
	return nil
}

func (d *Differ) visitFolder(ctx context.Context, name string) error {
	entries, err := d.Tree.List(name, nil)
	if err != nil {
		return fmt.Errorf("%w; give yourself access with chmod -R u+rwX", err)
	}
	for _, e := range entries {
		if err := cmp.Or(context.Cause(ctx), e.Err); err != nil {
			return err
		}
		if err := d.visit(ctx, relpath.Join(name, e.Name), e.Info); err != nil {
			return err
		}
	}
	return nil
}

func (d *Differ) isAsGiven(name string, base store.Entry) bool {
	if !base.Base.Kind.IsFile() {
		return false
	}
	same, _, _ := content.Matches(d.Tree, name, base.Base, base.Room)
	return same
}

package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// A Difference is a path at which the room is not as it was given, whether git ignores it or not. A folder that
// the room has made is one Difference.
type Difference struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	Size   int64  `json:"size"` // bytes of the room's version

	base entry // what the room was given, if that is recorded
	mark bool  // the tree only has an overlay's mark there
}

// A differ compares the tree with its base. Unlike Changes it writes nothing, so it works on a full disk.
type differ struct {
	*Workspace
	given   map[string]entry // the manifest's entries, and those of the ignored folders
	folders map[string]bool  // the folders above those
	below   *safefs.Dir      // the layer under the tree, if there is one
	gits    map[string]bool  // the room's twins of the project's repositories
	found   map[string]Difference
}

func (w *Workspace) newDiffer(paths []string) (*differ, error) {
	d := &differ{Workspace: w, given: map[string]entry{}, folders: map[string]bool{}, gits: map[string]bool{}, found: map[string]Difference{}}
	d.below = w.mode.Below()
	for _, r := range w.repos() {
		d.gits[r.dotGit()] = true
		addParents(d.folders, r.dotGit())
	}
	for _, bulk := range w.bulks() {
		if slices.ContainsFunc(paths, func(p string) bool { return hostpath.Overlap(p, bulk) }) {
			entries, err := w.readListing(bulk)
			if err != nil {
				return nil, err
			}
			maps.Copy(d.given, entries)
		}
	}
	// A listing may still have what has been hidden since, which must not be put back.
	maps.DeleteFunc(d.given, func(name string, _ entry) bool { return covered(w.Hidden, name) })
	maps.Copy(d.given, w.Files)
	for name, e := range d.given {
		if e.Base.Kind == folder {
			d.folders[name] = true
		}
	}
	for name := range d.given {
		addParents(d.folders, name)
	}
	return d, nil
}

// differences lists those at and below the paths, in order.
func (d *differ) differences(ctx context.Context, paths []string) ([]Difference, error) {
	for _, top := range paths {
		if covered(d.gits, top) {
			return nil, fmt.Errorf("%s is the room's git; change that with git, in %s", top, d.command("run"))
		}
		if cover := d.coverAbove(top); cover != "" && d.given[top].Base.Kind == absent && !d.folders[top] {
			return nil, fmt.Errorf("the room has removed or replaced %s as a whole; name that", cover)
		}
		if info, err := d.tree.Stat(top); err == nil {
			if err := d.visit(ctx, top, info); err != nil {
				return nil, err
			}
		}
	}
	for name, e := range d.given {
		if !selected(paths, name) || covered(d.Hidden, name) || d.found[name].Status == Modified {
			continue
		}
		info, err := d.own().Stat(name)
		if e.Base.Kind.isFile() && (safefs.Absent(err) || info.Mode.IsDir()) || e.isBulk() && safefs.Absent(err) {
			d.found[name] = Difference{Path: name, Status: Deleted, Size: d.found[name].Size, base: e}
		}
	}
	list := slices.Collect(maps.Values(d.found))
	slices.SortFunc(list, func(a, b Difference) int { return strings.Compare(a.Path, b.Path) })
	return list, nil
}

// coverAbove names the folder above a path that keeps the lower layer's version of that path from showing, or gives "".
func (d *differ) coverAbove(name string) (cover string) {
	if d.infoBelow(name) == noInfo {
		return ""
	}
	layers := safefs.Union{Upper: d.tree, Lower: d.below}
	for dir := parent(name); !layers.ShowsLower(dir); dir = parent(dir) {
		cover = dir
	}
	return cover
}

func (d *differ) infoBelow(name string) safefs.Info {
	if d.below == nil || covered(d.Hidden, name) {
		return noInfo
	}
	info, _ := d.below.Stat(name)
	return info
}

func (d *differ) visit(ctx context.Context, name string, info safefs.Info) error {
	base, below := d.given[name], d.infoBelow(name)
	change := Difference{Path: name, Status: Added, Size: info.Size, base: base}
	if base.Base.Kind.isFile() || kindOf(below.Mode).isFile() && below != noInfo {
		change.Status = Modified
	}
	switch {
	case d.gits[name] || d.isMountPoint(name, info):
		return nil
	case info.Whiteout():
		change.Status, change.mark = Deleted, true
	case info.Mode.IsDir() && (name == "." || d.folders[name] || below.Mode.IsDir()):
		if below.Mode.IsDir() && d.tree.Opaque(name) {
			d.found[name] = Difference{Path: name, Status: Modified, mark: true}
		}
		return d.visitFolder(ctx, name)
	case info.Mode.IsDir():
		change.Size = Weigh(d.tree, name).Total
	case d.isAsGiven(name, base):
		return nil
	}
	d.found[name] = change
	return nil
}

func (d *differ) visitFolder(ctx context.Context, name string) error {
	entries, err := d.tree.List(name, nil)
	if err != nil {
		return fmt.Errorf("%w; give yourself access with chmod -R u+rwX", err)
	}
	for _, e := range entries {
		if err := cmp.Or(context.Cause(ctx), e.Err); err != nil {
			return err
		}
		if err := d.visit(ctx, join(name, e.Name), e.Info); err != nil {
			return err
		}
	}
	return nil
}

func (d *differ) isAsGiven(name string, base entry) bool {
	if !base.Base.Kind.isFile() {
		return false
	}
	same, _, _ := holds(d.tree, name, base.Base, base.Room)
	return same
}

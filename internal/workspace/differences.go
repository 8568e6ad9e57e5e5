package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	if w.config.Mode == Overlay {
		d.below = w.host
	} else if len(w.Lent) > 0 {
		d.below = w.lower
	}
	for _, r := range w.repos() {
		d.gits[r.dotGit()] = true
		addParents(d.folders, r.dotGit())
	}
	for _, bulk := range w.bulks() {
		if slices.ContainsFunc(paths, func(p string) bool { return Within(p, bulk) || Within(bulk, p) }) {
			entries, err := w.readListing(bulk)
			if err != nil {
				return nil, err
			}
			maps.Copy(d.given, entries)
		}
	}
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
	case d.isAsGiven(name, info, base):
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

func (d *differ) isAsGiven(name string, info safefs.Info, base entry) bool {
	if !base.Base.Kind.isFile() {
		return false
	}
	if _, inManifest := d.Files[name]; !inManifest && kindOf(info.Mode) == base.Base.Kind && info.Size == base.Base.Size {
		if project, _ := d.host.Stat(name); project.Mtime == info.Mtime { // which spares reading all of an ignored folder
			return true
		}
	}
	same, _, _ := holds(d.tree, name, base.Base, base.Room)
	return same
}

// A Weight is the disk space at and below a path.
type Weight struct {
	Total int64
	// Path is the file or folder that accounts for it: the deepest that holds most of each folder on the way.
	Path string
	Size int64
}

// Weigh leaves out what it cannot read.
func Weigh(root *safefs.Dir, name string) Weight {
	info, _ := root.Stat(name)
	return weigh(root, name, safefs.Entry{Info: info, Allocated: info.Size})
}

func weigh(root *safefs.Dir, name string, e safefs.Entry) Weight {
	total := e.Allocated
	var heaviest Weight
	if e.Mode.IsDir() && !tooDeep(name) {
		children, _ := root.List(name, nil)
		for _, child := range children {
			w := weigh(root, name+"/"+child.Name, child)
			total += w.Total
			if w.Total > heaviest.Total {
				heaviest = w
			}
		}
	}
	if heaviest.Total > total/4*3 {
		return Weight{total, heaviest.Path, heaviest.Size}
	}
	return Weight{total, name, total}
}

// Weights gives the space that each of the room's additions and edits takes.
func (w *Workspace) Weights(ctx context.Context) (weights []Weight, _ error) {
	everything := []string{"."}
	if w.config.Mode == Direct {
		made, err := w.madeInProject(ctx, everything)
		if err != nil {
			return nil, err
		}
		for name, info := range made {
			if !w.inTree(name) {
				weights = append(weights, Weight{info.Size, name, info.Size})
			}
		}
	}
	d, err := w.newDiffer(everything)
	if err != nil {
		return nil, err
	}
	differences, err := d.differences(ctx, everything)
	for _, diff := range differences {
		if info, _ := w.tree.Stat(diff.Path); info.Mode.IsDir() && !diff.mark {
			weights = append(weights, Weigh(w.tree, diff.Path))
		} else if diff.Size > 0 {
			weights = append(weights, Weight{diff.Size, diff.Path, diff.Size})
		}
	}
	return weights, err
}

package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Partial is a folder of which a room sees only some entries, and only those that it had at the start. A file that is
// saved there later cannot appear. To cover single files would not do: the kernel drops a mount when an editor replaces
// the file under it.
type Partial struct {
	Dir     string // with no link in it
	Entries []Entry
	Listed  bool     // programs look through it for versions or plug-ins, and all its folders come in
	LeftOut []string // the names of the others, and of settings files that may yet be made
}

// An Entry is a file, a folder or a link.
type Entry struct {
	Name   string
	IsDir  bool
	Target string // of a link
}

// A filter says which entries of some folders come in. Lists are separated by spaces, and hold globs.
type filter struct {
	at    string // the folders, below a layout's root
	show  string // their entries that come in; a final slash means only folders and links
	ifHas string // if set, only folders with one of these are meant
}

// settingsNames are for a boundary that can only deny paths.
var settingsNames = []string{"etc", "npmrc", "pip.conf", ".condarc", "settings.xml"}

// apply makes a Partial of each folder that a filter means. The first filter for a folder holds.
func (f *finder) apply(root string, rule filter) {
	top, err := filepath.EvalSymlinks(root)
	if err != nil {
		return
	}
	for pattern := range strings.FieldsSeq(rule.at) {
		for _, dir := range glob(top, pattern) {
			if rule.means(dir) && !f.found.IsPartial(dir) {
				f.found.Partials = append(f.found.Partials, rule.read(dir))
			}
		}
	}
}

// means passes over a link. That comes in as a link, and what it leads to has a filter of its own.
func (rule filter) means(dir string) bool {
	if rule.ifHas != "" && !slices.ContainsFunc(strings.Fields(rule.ifHas), func(name string) bool { return exists(filepath.Join(dir, name)) }) {
		return false
	}
	resolved, _ := filepath.EvalSymlinks(dir)
	info, err := os.Stat(dir)
	return err == nil && info.IsDir() && resolved == dir && utf8.ValidString(dir)
}

func (rule filter) read(dir string) Partial {
	p := Partial{Dir: dir, Listed: strings.TrimSuffix(rule.show, "/") == "*"}
	entries, _ := os.ReadDir(dir) // one that cannot be read is shown empty
	for _, found := range entries {
		e := Entry{Name: found.Name(), IsDir: found.IsDir()}
		if found.Type() == os.ModeSymlink {
			e.Target, _ = os.Readlink(filepath.Join(dir, e.Name))
		}
		isOrdinary := e.IsDir || e.Target != "" || found.Type().IsRegular()
		if isOrdinary && utf8.ValidString(e.Name) && rule.shows(e) {
			p.Entries = append(p.Entries, e)
		} else {
			p.LeftOut = append(p.LeftOut, e.Name)
		}
	}
	for _, name := range settingsNames {
		if !exists(filepath.Join(dir, name)) {
			p.LeftOut = append(p.LeftOut, name)
		}
	}
	return p
}

func (rule filter) shows(e Entry) bool {
	for pattern := range strings.FieldsSeq(rule.show) {
		pattern, onlyFolders := strings.CutSuffix(pattern, "/")
		if matches, _ := filepath.Match(pattern, e.Name); matches && (!onlyFolders || e.IsDir || e.Target != "") { // the table's globs are sound
			return true
		}
	}
	return false
}

// IsPartial reports whether the room sees only some entries of a folder of the host.
func (t Tools) IsPartial(dir string) bool {
	return slices.ContainsFunc(t.Partials, func(p Partial) bool { return p.Dir == dir })
}

// IsLeftOut reports whether a file of the host is in an entry of a Partial that the room does not see.
func (t Tools) IsLeftOut(file string) bool {
	return slices.ContainsFunc(t.Partials, func(p Partial) bool {
		rest, below := strings.CutPrefix(file, p.Dir+"/")
		first, _, _ := strings.Cut(rest, "/")
		return below && !slices.ContainsFunc(p.Entries, func(e Entry) bool { return e.Name == first })
	})
}

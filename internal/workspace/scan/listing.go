package scan

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/xmaps"
)

// An Item is one path that a scan found.
type Item struct {
	safefs.Info
	Ignored bool // by its own name or a parent's
}

// A NamedItem is an Item with its path.
type NamedItem struct {
	Name string
	Item
}

// A Listing is the result of a scan.
type Listing struct {
	Items     map[string]Item
	Entered   map[string]bool  // the folders that were looked into
	Reserved  []string         // the paths that Scanner.Reserved has picked, outside ignored folders
	LeftOut   map[string]bool  // the ignored paths that stay out, once package screen has looked
	Unchanged []string         // the files that have no item, until AddUnchanged gives them one
	Unread    map[string]error // what is at or below these paths is unknown
}

// AddUnchanged gives each unchanged file the item that known returns for it.
func (l *Listing) AddUnchanged(known func(name string) Item) {
	for _, name := range l.Unchanged {
		l.Items[name] = known(name)
	}
	l.Unchanged = nil
}

// Unknown reports whether the scan could not see if name exists.
func (l *Listing) Unknown(name string) bool {
	for ; len(l.Unread) > 0 && name != "."; name = relpath.Parent(name) {
		if l.Unread[name] != nil {
			return true
		}
	}
	return false
}

// Skips lists what a scan could not read.
func (l *Listing) Skips() []Skip {
	skips := []Skip{}
	for _, name := range xmaps.SortedKeys(l.Unread) {
		skips = append(skips, SkipFor(name, l.Unread[name]))
	}
	return skips
}

// DepFolderAbove returns the dependency folder that an unlisted path is in, or "". That is an ignored folder which the scan did
// not enter.
func (l *Listing) DepFolderAbove(name string) string {
	if _, listed := l.Items[name]; listed {
		return ""
	}
	for dir := relpath.Parent(name); dir != "."; dir = relpath.Parent(dir) {
		if it := l.Items[dir]; it.Ignored && it.Mode.IsDir() && !l.Entered[dir] {
			return dir
		}
	}
	return ""
}

// Drop takes folders that were not entered out of a listing.
func (l *Listing) Drop(folders map[string]bool) {
	for name := range folders {
		delete(l.Items, name)
	}
}

// LinkTarget says where in the project an item leads, if it is a link that stays inside.
func LinkTarget(p git.Project, name string, it Item) (string, bool) {
	if content.KindOf(it.Mode) != content.Link {
		return "", false
	}
	target, _ := filepath.EvalSymlinks(filepath.Join(p.Root, name))
	return strings.CutPrefix(target, p.Root+"/")
}

// TimeAfter reports whether a file's time may be at or after since. It allows for a filesystem that keeps only whole seconds,
// or only even ones.
func TimeAfter(fileTime, since int64) bool {
	if fileTime%int64(time.Second) == 0 {
		fileTime += 2 * int64(time.Second)
	}
	return fileTime >= since
}

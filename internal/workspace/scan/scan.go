package scan

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/xmaps"
)

const IgnoreFile = ".gitignore"

// TooDeep keeps the time that goes into a path's ancestors in bounds.
func TooDeep(folder string) bool { return strings.Count(folder, "/") >= 200 }

// RefuseSparse is for a sparse file, which can claim any size.
func RefuseSparse(e safefs.Entry) error {
	if e.Size > content.MaxChangeSize && e.Allocated < e.Size/16 {
		return content.ErrTooLarge
	}
	return nil
}

// A NamesOnly folder lists its regular files by name alone, for a caller that will open each anyway.
type NamesOnly struct{ *safefs.Dir }

func (s NamesOnly) List(name string, buffer []safefs.Entry) ([]safefs.Entry, error) {
	return s.Skim(name, buffer)
}

// An Item is one path that a scan found.
type Item struct {
	safefs.Info
	Ignored bool // by its own name or a parent's
}

// A Listing is the result of a scan.
type Listing struct {
	Items     map[string]Item
	Entered   map[string]bool // the folders that were looked into
	Reserved  []string
	LeftOut   map[string]bool  // the ignored paths that stay out, once a gatekeeper has looked
	Unchanged []string         // the files that have no item, until addUnchanged gives them one
	Unread    map[string]error // what is at or below these paths is unknown
}

// AddUnchanged lists the unchanged files after all.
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

// A Scanner lists a tree in parallel, by stat alone.
type Scanner struct {
	Root  safefs.Reader
	Rules safefs.Reader // where ignore files are read, if not in root
	Size  int           // about how many paths there will be
	// Unchanged, if set, picks out files that need no item, as nearly all do not. Calls are concurrent.
	Unchanged func(name string, it Item) bool
	Reserved  func(name string) bool
	// Enter says whether to look inside a folder. Nil enters all, and reads no ignore files.
	Enter      func(name string, ignored bool) bool
	Excludes   string          // ignore patterns from outside the tree
	Submodules map[string]bool // where the rules from above end
}

func (s Scanner) Scan(ctx context.Context, top string) (*Listing, error) {
	w := &walk{Scanner: s, ctx: ctx, slots: make(chan struct{}, 2*runtime.GOMAXPROCS(0))}
	if s.Unchanged != nil {
		w.Listing.Unchanged, s.Size = make([]string, 0, s.Size), s.Size/8
	}
	w.Items, w.Entered, w.Unread = make(map[string]Item, s.Size), map[string]bool{}, map[string]error{}
	w.folder(top, git.IgnoreRules{}.With(".", s.Excludes), false)
	w.busy.Wait()
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return &w.Listing, w.Unread["."]
}

// ListAll lists everything below top.
func ListAll(ctx context.Context, root safefs.Reader, top string) (*Listing, error) {
	return Scanner{Root: root, Reserved: func(string) bool { return false }}.Scan(ctx, top)
}

type walk struct {
	Scanner
	ctx   context.Context
	slots chan struct{}
	busy  sync.WaitGroup

	mu sync.Mutex
	Listing
}

func (w *walk) folder(name string, rules git.IgnoreRules, ignored bool) {
	if w.ctx.Err() != nil {
		return
	}
	if w.Submodules[name] {
		rules, ignored = nil, false
	}
	children, rules, err := w.list(name, rules, ignored)
	if err != nil {
		w.fail(name, err)
	}
	for _, child := range children {
		descend := func() { w.folder(child.Name, rules, child.Ignored) }
		select {
		case w.slots <- struct{}{}:
			w.busy.Go(func() {
				descend()
				<-w.slots
			})
		default:
			descend()
		}
	}
}

var entryBuffers = sync.Pool{New: func() any { return new([]safefs.Entry) }}

type NamedItem struct {
	Name string
	Item
}

// list records one folder's items, and returns the folders to enter with the rules that hold in them.
func (w *walk) list(name string, rules git.IgnoreRules, ignored bool) ([]NamedItem, git.IgnoreRules, error) {
	buffer := entryBuffers.Get().(*[]safefs.Entry)
	defer entryBuffers.Put(buffer)
	entries, err := w.Root.List(name, *buffer)
	if *buffer = entries; err != nil {
		return nil, nil, err
	}
	if w.Enter != nil && !ignored && (w.Rules != nil || slices.ContainsFunc(entries, func(e safefs.Entry) bool { return e.Name == IgnoreFile })) {
		if file, err := cmp.Or(w.Rules, w.Root).ReadFile(relpath.Join(name, IgnoreFile), relpath.MaxIgnoreFile); err == nil {
			rules = rules.With(name, string(file))
		}
	}
	var found, folders []NamedItem
	var reserved, unchanged []string
	for _, e := range entries {
		switch child := relpath.Join(name, e.Name); {
		case w.Scanner.Reserved(child):
			if !ignored && !e.Whiteout() {
				reserved = append(reserved, child)
			}
		case len(child) > relpath.MaxPath:
			w.fail(child, errors.New("its path is longer than 4000 bytes"))
		case e.Mode.IsDir() && TooDeep(child):
			w.fail(child, errors.New("it is more than 200 folders deep"))
		case e.Err != nil:
			w.fail(child, e.Err)
		case RefuseSparse(e) != nil:
			w.fail(child, content.ErrTooLarge)
		default:
			it := NamedItem{child, Item{e.Info, ignored || rules.Match(child, e.Mode.IsDir())}}
			if w.Scanner.Unchanged != nil && e.Mode.IsRegular() && w.Scanner.Unchanged(child, it.Item) {
				unchanged = append(unchanged, child)
				continue
			}
			found = append(found, it)
			if e.Mode.IsDir() && (w.Enter == nil || w.Submodules[child] || w.Enter(child, it.Ignored)) {
				folders = append(folders, it)
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, it := range found {
		w.Items[it.Name] = it.Item
	}
	for _, it := range folders {
		w.Entered[it.Name] = true
	}
	w.Listing.Unchanged = append(w.Listing.Unchanged, unchanged...)
	w.Listing.Reserved = append(w.Listing.Reserved, reserved...)
	return folders, rules, nil
}

func (w *walk) fail(name string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !safefs.Absent(err) { // else it went away while we looked
		w.Unread[name] = err
	}
}

// OnlyFolders reports whether nothing but folders is below top, apart from some files, and lists all that is there.
func OnlyFolders(ctx context.Context, root safefs.Reader, top string, apartFrom map[string]bool) ([]string, bool) {
	l, err := ListAll(ctx, root, top)
	if err != nil || len(l.Unread) > 0 {
		return nil, false
	}
	for name, it := range l.Items {
		if !it.Mode.IsDir() && !apartFrom[name] {
			return nil, false
		}
	}
	return xmaps.SortedKeys(l.Items), true
}

// RemoveEmpty removes a folder that holds nothing but folders. Any other it leaves whole.
func RemoveEmpty(root *safefs.Dir, top string) error {
	folders, _ := OnlyFolders(context.Background(), root, top, nil)
	for _, name := range slices.Backward(folders) {
		if err := root.RemoveDir(name); err != nil {
			return err
		}
	}
	return root.RemoveDir(top)
}

// Skips lists what a scan could not read.
func (l *Listing) Skips() []Skip {
	skips := []Skip{}
	for _, name := range xmaps.SortedKeys(l.Unread) {
		skips = append(skips, SkipFor(name, l.Unread[name]))
	}
	return skips
}

// TimeAfter allows for a filesystem that keeps only whole seconds.
func TimeAfter(fileTime, since int64) bool {
	if fileTime%int64(time.Second) == 0 {
		fileTime += 2 * int64(time.Second)
	}
	return fileTime >= since
}

// DepFolderAbove names the bulk that a path is in, or gives "".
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

// LinkTarget says where in the project an item leads, if it is a link that stays inside.
func LinkTarget(p git.Project, name string, it Item) (string, bool) {
	if content.KindOf(it.Mode) != content.Link {
		return "", false
	}
	target, _ := filepath.EvalSymlinks(filepath.Join(p.Root, name))
	return strings.CutPrefix(target, p.Root+"/")
}

// Drop takes folders that were not entered out of a listing.
func (l *Listing) Drop(folders map[string]bool) {
	for name := range folders {
		delete(l.Items, name)
	}
}

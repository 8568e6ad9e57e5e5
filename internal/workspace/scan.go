package workspace

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// Limits on what a scan reads.
const (
	maxPath       = 4000
	maxIgnoreFile = 1 << 20
)

const ignoreFile = ".gitignore"

// tooDeep keeps the time that goes into a path's ancestors in bounds.
func tooDeep(folder string) bool { return strings.Count(folder, "/") >= 200 }

// refuseHollow is for a sparse file, which can claim any size.
func refuseHollow(e safefs.Entry) error {
	if e.Size > maxChange && e.Allocated < e.Size/16 {
		return errLarge
	}
	return nil
}

// A skimmed folder lists its regular files by name alone, for a caller that will open each anyway.
type skimmed struct{ *safefs.Dir }

func (s skimmed) List(name string, buffer []safefs.Entry) ([]safefs.Entry, error) {
	return s.Skim(name, buffer)
}

// An item is one path that a scan found.
type item struct {
	safefs.Info
	ignored bool // by its own name or a parent's
}

// A listing is the result of a scan.
type listing struct {
	items     map[string]item
	entered   map[string]bool // the folders that were looked into
	reserved  []string
	leftOut   map[string]bool  // the ignored paths that stay out, once a gatekeeper has looked
	unchanged []string         // the files that have no item, until addUnchanged gives them one
	unread    map[string]error // what is at or below these paths is unknown
}

// addUnchanged lists the unchanged files after all.
func (l *listing) addUnchanged(known func(name string) item) {
	for _, name := range l.unchanged {
		l.items[name] = known(name)
	}
	l.unchanged = nil
}

// unknown reports whether the scan could not see if name exists.
func (l *listing) unknown(name string) bool {
	for ; len(l.unread) > 0 && name != "."; name = parent(name) {
		if l.unread[name] != nil {
			return true
		}
	}
	return false
}

// A scanner lists a tree in parallel, by stat alone.
type scanner struct {
	root  safefs.Reader
	rules safefs.Reader // where ignore files are read, if not in root
	size  int           // about how many paths there will be
	// unchanged, if set, picks out files that need no item, as nearly all do not. Calls are concurrent.
	unchanged func(name string, it item) bool
	reserved  func(name string) bool
	// enter says whether to look inside a folder. Nil enters all, and reads no ignore files.
	enter      func(name string, ignored bool) bool
	excludes   string          // ignore patterns from outside the tree
	submodules map[string]bool // where the rules from above end
}

func (s scanner) scan(ctx context.Context, top string) (*listing, error) {
	w := &walk{scanner: s, ctx: ctx, slots: make(chan struct{}, 2*runtime.GOMAXPROCS(0))}
	if s.unchanged != nil {
		w.listing.unchanged, s.size = make([]string, 0, s.size), s.size/8
	}
	w.items, w.entered, w.unread = make(map[string]item, s.size), map[string]bool{}, map[string]error{}
	w.folder(top, ignoreRules{}.with(".", s.excludes), false)
	w.busy.Wait()
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return &w.listing, w.unread["."]
}

// scanAll lists everything below top.
func scanAll(ctx context.Context, root safefs.Reader, top string) (*listing, error) {
	return scanner{root: root, reserved: func(string) bool { return false }}.scan(ctx, top)
}

type walk struct {
	scanner
	ctx   context.Context
	slots chan struct{}
	busy  sync.WaitGroup

	mu sync.Mutex
	listing
}

func (w *walk) folder(name string, rules ignoreRules, ignored bool) {
	if w.ctx.Err() != nil {
		return
	}
	if w.submodules[name] {
		rules, ignored = nil, false
	}
	children, rules, err := w.list(name, rules, ignored)
	if err != nil {
		w.fail(name, err)
	}
	for _, child := range children {
		descend := func() { w.folder(child.name, rules, child.ignored) }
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

type namedItem struct {
	name string
	item
}

// list records one folder's items, and returns the folders to enter with the rules that hold in them.
func (w *walk) list(name string, rules ignoreRules, ignored bool) ([]namedItem, ignoreRules, error) {
	buffer := entryBuffers.Get().(*[]safefs.Entry)
	defer entryBuffers.Put(buffer)
	entries, err := w.root.List(name, *buffer)
	if *buffer = entries; err != nil {
		return nil, nil, err
	}
	if w.enter != nil && !ignored && (w.rules != nil || slices.ContainsFunc(entries, func(e safefs.Entry) bool { return e.Name == ignoreFile })) {
		if file, err := cmp.Or(w.rules, w.root).ReadFile(join(name, ignoreFile), maxIgnoreFile); err == nil {
			rules = rules.with(name, string(file))
		}
	}
	var found, folders []namedItem
	var reserved, unchanged []string
	for _, e := range entries {
		switch child := join(name, e.Name); {
		case w.scanner.reserved(child):
			if !ignored && !e.Whiteout() {
				reserved = append(reserved, child)
			}
		case len(child) > maxPath:
			w.fail(child, errors.New("its path is longer than 4000 bytes"))
		case e.Mode.IsDir() && tooDeep(child):
			w.fail(child, errors.New("it is more than 200 folders deep"))
		case e.Err != nil:
			w.fail(child, e.Err)
		case refuseHollow(e) != nil:
			w.fail(child, errLarge)
		default:
			it := namedItem{child, item{e.Info, ignored || rules.match(child, e.Mode.IsDir())}}
			if w.scanner.unchanged != nil && e.Mode.IsRegular() && w.scanner.unchanged(child, it.item) {
				unchanged = append(unchanged, child)
				continue
			}
			found = append(found, it)
			if e.Mode.IsDir() && (w.enter == nil || w.submodules[child] || w.enter(child, it.ignored)) {
				folders = append(folders, it)
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, it := range found {
		w.items[it.name] = it.item
	}
	for _, it := range folders {
		w.entered[it.name] = true
	}
	w.listing.unchanged = append(w.listing.unchanged, unchanged...)
	w.listing.reserved = append(w.listing.reserved, reserved...)
	return folders, rules, nil
}

func (w *walk) fail(name string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !safefs.Absent(err) { // else it went away while we looked
		w.unread[name] = err
	}
}

// onlyFolders reports whether nothing but folders is below top, apart from some files, and lists all that is there.
func onlyFolders(ctx context.Context, root safefs.Reader, top string, apartFrom map[string]bool) ([]string, bool) {
	l, err := scanAll(ctx, root, top)
	if err != nil || len(l.unread) > 0 {
		return nil, false
	}
	for name, it := range l.items {
		if !it.Mode.IsDir() && !apartFrom[name] {
			return nil, false
		}
	}
	return sortedKeys(l.items), true
}

// removeEmpty removes a folder that holds nothing but folders. Any other it leaves whole.
func removeEmpty(root *safefs.Dir, top string) error {
	folders, _ := onlyFolders(context.Background(), root, top, nil)
	for _, name := range slices.Backward(folders) {
		if err := root.RemoveDir(name); err != nil {
			return err
		}
	}
	return root.RemoveDir(top)
}

// skips lists what a scan could not read.
func (l *listing) skips() []Skip {
	skips := []Skip{}
	for _, name := range sortedKeys(l.unread) {
		skips = append(skips, skipFor(name, l.unread[name]))
	}
	return skips
}

// after allows for a filesystem that keeps only whole seconds.
func after(fileTime, since int64) bool {
	if fileTime%int64(time.Second) == 0 {
		fileTime += 2 * int64(time.Second)
	}
	return fileTime >= since
}

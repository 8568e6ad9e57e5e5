// Package scan lists trees of files, and judges paths by their names.
//
// A Scanner walks a tree in parallel, by stat alone, and marks what git would ignore. Its Listing tells a path that is absent
// from one that could not be read, so that an unreadable folder is never taken for a deletion. The rest says which names look
// like secrets, which the user has included all the same, and how the project's filesystem spells them.
package scan

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/xmaps"
)

// IgnoreFile is the name of the files that hold ignore rules.
const IgnoreFile = ".gitignore"

// TooDeep reports whether a folder is too deep to enter. The limit bounds the time that goes into a path's ancestors.
func TooDeep(folder string) bool { return strings.Count(folder, "/") >= 200 }

// RefuseSparse returns content.ErrTooLarge for a huge file that is mostly holes. Such a file can claim any size.
func RefuseSparse(e safefs.Entry) error {
	if e.Size > content.MaxChangeSize && e.Allocated < e.Size/16 {
		return content.ErrTooLarge
	}
	return nil
}

// A NamesOnly folder lists its regular files by name alone, for a caller that will open each anyway.
type NamesOnly struct{ *safefs.Dir }

// List lists a folder without a stat of its regular files.
func (s NamesOnly) List(name string, buffer []safefs.Entry) ([]safefs.Entry, error) {
	return s.Skim(name, buffer)
}

// A Scanner lists a tree in parallel, by stat alone.
type Scanner struct {
	Root  safefs.Reader
	Rules safefs.Reader // where ignore files are read, if not in Root
	Size  int           // about how many paths there will be
	// Unchanged, if set, picks out files that need no item, as nearly all do not. Calls are concurrent.
	Unchanged func(name string, it Item) bool
	// Reserved picks out paths that get no item and are not entered. It must be set.
	Reserved func(name string) bool
	// Enter says whether to look inside a folder. Nil enters all, and reads no ignore files.
	Enter      func(name string, ignored bool) bool
	Excludes   string          // ignore patterns from outside the tree
	Submodules map[string]bool // where the rules from above end
}

// Scan lists what is below the folder top. What cannot be read is in the listing's Unread, and is an error only for the root.
func (s Scanner) Scan(ctx context.Context, top string) (*Listing, error) {
	w := &walk{Scanner: s, ctx: ctx, slots: make(chan struct{}, 2*runtime.GOMAXPROCS(0))}
	if s.Unchanged != nil {
		w.Listing.Unchanged = make([]string, 0, s.Size)
		s.Size /= 8
	}
	w.Items = make(map[string]Item, s.Size)
	w.Entered = map[string]bool{}
	w.Unread = map[string]error{}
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

// A walk is one scan in progress.
type walk struct {
	Scanner
	ctx   context.Context
	slots chan struct{} // one for each goroutine that is listing
	busy  sync.WaitGroup

	mu sync.Mutex // guards Listing
	Listing
}

// folder lists a folder and all below it. A subfolder gets a goroutine of its own while a slot is free.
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

// list records one folder's items, and returns the folders to enter with the rules that hold in them.
func (w *walk) list(name string, rules git.IgnoreRules, ignored bool) ([]NamedItem, git.IgnoreRules, error) {
	buffer := entryBuffers.Get().(*[]safefs.Entry)
	defer entryBuffers.Put(buffer)
	entries, err := w.Root.List(name, *buffer)
	*buffer = entries
	if err != nil {
		return nil, nil, err
	}
	if w.Enter != nil && !ignored && w.mayHaveIgnoreFile(entries) {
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

// fail records that a path could not be read.
func (w *walk) fail(name string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !safefs.Absent(err) { // else it went away while we looked
		w.Unread[name] = err
	}
}

// mayHaveIgnoreFile reports whether it is worth opening the ignore file of a folder with these entries.
func (w *walk) mayHaveIgnoreFile(entries []safefs.Entry) bool {
	return w.Rules != nil || slices.ContainsFunc(entries, func(e safefs.Entry) bool { return e.Name == IgnoreFile })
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

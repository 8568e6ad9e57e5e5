package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// removeDeleted handles paths that the project lost, or where a file and a folder changed places.
func (s *copySync) removeDeleted(l *listing) error {
	var gone []string
	for name, e := range s.Files {
		if it, ok := l.items[name]; ok && it.Mode.IsDir() == (e.Base.Kind == folder) || !ok && (l.unknown(name) || e.isBulk()) || s.pending[name] || s.keepsOut(name) {
			continue
		}
		gone = append(gone, name)
	}
	order := strings.NewReplacer("/.gitignore", "/\x00")
	slices.SortFunc(gone, func(a, b string) int { return strings.Compare(order.Replace(a), order.Replace(b)) })
	respell := s.folderSpeller(l)
	for _, name := range slices.Backward(gone) { // a folder's files, then its .gitignore, then itself
		e := s.Files[name]
		untouched, info, _ := holds(s.tree, name, e.Base, e.Room)
		switch {
		case e.Base.Kind == folder:
			if s.tree.RemoveDir(name) != nil { // it stays if the room has files in it
				respell(name)
			}
		case untouched && s.coversLeftovers(l, name):
			e.Ignored, e.Host = true, noInfo
			s.record(name, e)
			continue
		case untouched:
			if err := s.intend(name, entry{}); err != nil {
				return err
			}
			if err := s.tree.Remove(name); errors.Is(err, fs.ErrPermission) {
				s.skip(name, err)
				continue
			} else if err != nil {
				return err
			}
		case info != noInfo && !info.Mode.IsDir() && !e.Ignored:
			s.bothChanged(name, false)
			continue
		}
		delete(s.Files, name)
		s.dirty = true
	}
	return nil
}

// coversLeftovers reports whether name is the .gitignore of a folder that the project has lost and the
// room still has files in. Without it, the room's build output there would turn into changes.
func (s *copySync) coversLeftovers(l *listing, name string) bool {
	folder, ok := strings.CutSuffix(name, "/.gitignore")
	if _, inProject := l.items[folder]; !ok || inProject {
		return false
	}
	_, empty := onlyFolders(context.Background(), s.tree, folder, map[string]bool{name: true})
	return !empty
}

// copyAll fills a new room, in which nothing can be in the way. The listing has only been skimmed.
func (s *copySync) copyAll(ctx context.Context, l *listing, repo *repository) error {
	index := sync.OnceValue(func() vouchers {
		if repo == nil || s.mayConvert(l, repo) {
			return vouchers{}
		}
		return s.readVouchers(repo)
	})
	go index()
	defer index() // it reads the listing
	files := make(map[string]entry, len(l.items))
	maps.Copy(files, s.Files)
	s.Files, s.dirty = files, true
	for name, it := range l.items {
		if it.Mode.IsDir() && !it.ignored {
			files[name] = folderEntry(it.Mode)
		}
	}
	return s.replicate(ctx, "copying", l, ".", s.tree, ".", func(name string, p pair) error {
		var indexed []byte
		c, err := duplicateKnowing(p.from, p.base, p.to, p.base, func(e safefs.Entry) ([]byte, error) {
			indexed = index().hashOf(name, e.Info)
			return indexed, refuseHollow(e)
		})
		e := entry{Base: c.content, Host: settled(c.original), Room: settled(c.made), InGit: true, Assumed: true}
		switch {
		case err != nil:
			return s.passOver(name, p, err)
		case indexed == nil:
			e.Ignored, e.Assumed = l.items[name].ignored, false
			e, err = s.withBase(p.to, p.base, name, e)
		}
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			files[name] = e
		}
		return err
	})
}

// passOver takes a failure to copy a skimmed file for none if a full scan would have left that file out.
func (s *copySync) passOver(name string, p pair, failure error) error {
	switch info, err := p.from.Stat(p.base); {
	case errors.Is(failure, errLarge):
		s.skip(name, failure)
	case err != nil && !safefs.Absent(err):
		s.skip(name, err)
	case err != nil || kindOf(info.Mode) != special: // as one is that has a device or socket mounted over it
		return failure
	}
	return nil
}

func (s *copySync) copyChanged(ctx context.Context, l *listing) error {
	type job struct {
		namedItem
		old entry
	}
	var folders []string
	var jobs []job
	pendingFolders := map[string]bool{}
	for name, pending := range s.pending {
		if pending {
			addParents(pendingFolders, name)
		}
	}
	for name, it := range l.items {
		switch e := s.Files[name]; {
		case s.pending[name] || it.Mode.IsDir() && e.Base.Kind == absent && pendingFolders[name]:
		case it.Mode.IsDir() && !it.ignored && (e.Base.Kind != folder || e.Ignored):
			folders = append(folders, name)
		case !it.Mode.IsDir() && (e.Host != it.Info || e.Ignored != it.ignored):
			jobs = append(jobs, job{namedItem{name, it}, e})
		}
	}
	slices.Sort(folders)
	for _, name := range folders {
		// Where the room has put a file in the way, the folder's files are reported instead.
		if err := s.tree.Mkdir(name, l.items[name].Mode.Perm()|0o700); err == nil {
			s.record(name, folderEntry(l.items[name].Mode))
		} else if !passable(err) {
			return err
		}
	}
	slices.SortFunc(jobs, func(a, b job) int { return strings.Compare(a.name, b.name) })
	return withProgress(ctx, s.Workspace, "copying", jobs, func(j job) error { return s.tolerate(j.name, s.syncFile(j.name, j.ignored, j.old)) })
}

// syncFile handles a file that may be new or changed in the project.
func (s *copySync) syncFile(name string, ignored bool, old entry) error {
	e := entry{Ignored: ignored, Forced: old.Forced}
	var err error
	if e.Base, e.Host, err = read(s.host, name); err != nil || !e.Base.Kind.isFile() {
		return err
	}
	if e.Base == old.Base && ignored == old.Ignored {
		old.Host = settled(e.Host)
		s.record(name, old)
		return nil
	}
	if same, _, _ := holds(s.tree, name, e.Base, noInfo); same {
		return s.adopt(name, e)
	}
	if e.Base == old.Base { // it has only stopped or started being ignored
		if e, err = s.withBase(s.host, name, name, e); err == nil {
			s.record(name, e)
		}
		return err
	}
	if old.Ignored && !ignored && !s.inTree(name) { // removing an ignored file was no work
		old = entry{}
	}
	if old.Base.Kind == absent {
		_ = removeEmpty(s.tree, name) // empty folders are no work
	}
	if untouched, _, _ := holds(s.tree, name, old.Base, old.Room); !untouched || s.tree.MkdirAll(parent(name)) != nil {
		s.bothChanged(name, ignored)
		return nil //nolint:nilerr // a parent that cannot be made is the room's change
	}
	// Through a rename, so that an interrupted copy never looks like the room's own edit.
	staging, err := s.staging()
	if err != nil {
		return err
	}
	temporary := rand.Text()
	c, err := duplicate(s.host, name, staging, temporary)
	if err != nil {
		return err
	}
	e.Base, e.Host = c.content, c.original
	// With the time of the user's edit, it could look older than what the room has since built from the last version.
	if err := staging.SetMtime(temporary, time.Now()); err != nil {
		return err
	}
	if e, err = s.withBase(staging, temporary, name, e); err != nil {
		return err
	}
	if err := s.intend(name, e); err != nil {
		return err
	}
	if err := staging.Rename(temporary, s.tree, name); err != nil {
		return err
	}
	// The kernel's clock for files is coarser than the time just set, so where that was kept, any write changes it.
	if e.Room, err = s.tree.Stat(name); e.Room.Mtime%int64(time.Millisecond) == 0 {
		e.Room = settled(e.Room)
	}
	s.record(name, e)
	return err
}

// withBase makes sure that a diff can later get at the content of name, which is now in a file.
func (s *copySync) withBase(dir *safefs.Dir, file, name string, e entry) (entry, error) {
	e.Host = settled(e.Host)
	e.InGit = e.Base.Size > 0 && s.blobs[name] == e.Base.id() // git does not store the empty blob for add -N
	if e.InGit || e.Ignored {
		return e, nil
	}
	return e, s.keepBase(dir, file, e.Base)
}

// adopt makes a file that is the same on both sides the base.
func (s *copySync) adopt(name string, e entry) error {
	e, err := s.withBase(s.tree, name, name, e)
	if err != nil {
		return err
	}
	return s.recordInRoom(name, e)
}

// recordInRoom records an entry whose base the room's file equals now.
func (s *copySync) recordInRoom(name string, e entry) error {
	room, err := s.tree.Stat(name)
	if err == nil {
		e.Room = settled(room)
		s.record(name, e)
	}
	return err
}

func folderEntry(mode fs.FileMode) entry {
	return entry{Base: content{Kind: folder}, Host: safefs.Info{Mode: mode}}
}

// folderSpeller gives a function that spells a folder of the room's as the project now does, if the room's filesystem takes the
// two for one. Otherwise the project's files would land under the old spelling, which would then be a change of the room's.
func (s *copySync) folderSpeller(l *listing) func(name string) {
	added := sync.OnceValue(func() map[string]string {
		folders := map[string]string{}
		for name, it := range l.items {
			if it.Mode.IsDir() && s.Files[name].Base.Kind != folder {
				folders[fold(name)] = name
			}
		}
		return folders
	})
	return func(name string) {
		if other := added()[fold(name)]; other != "" {
			old, err := s.tree.Stat(name)
			if now, _ := s.tree.Stat(other); err == nil && old.Mode.IsDir() && now.Inode == old.Inode {
				_ = s.tree.Rename(name, s.tree, other) // or the diff shows it
			}
		}
	}
}

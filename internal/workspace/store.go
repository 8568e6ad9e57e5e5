package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
)

// The store is the folder baseDir. It holds, by hash, the bases that git does not have, and all that
// the last applies need to be undone. Its files never change, so snapshots and forks link to them.

// maxBase is the largest file whose base a sync stores. Past it, diff takes the old side from the project.
const maxBase = 32 << 20

func (c content) stored() string { return baseDir + "/" + c.id() }

func (w *Workspace) has(c content) bool {
	_, err := w.state.Stat(c.stored())
	return err == nil
}

// put copies a source into a folder of the state, under its hash.
func (w *Workspace) put(s source, dir string) (content, error) {
	if err := w.markUnflushed(copiesMark); err != nil {
		return content{}, err
	}
	k := kindOf(s.Mode)
	s.Mode = 0o600
	temporary := dir + "/" + rand.Text()
	c, err := s.create(w.state, temporary, nil)
	if c.Kind = k; err != nil {
		return c, err
	}
	if info, err := w.state.Stat(dir + "/" + c.id()); err == nil && info.Size == c.Size { // and it may be shared
		return c, w.state.Remove(temporary)
	}
	return c, w.state.Rename(temporary, w.state, dir+"/"+c.id())
}

// store stores whatever a file holds now.
func (w *Workspace) store(from safefs.Reader, name string) (content, safefs.Info, error) {
	s, err := openChange(from, name)
	if err != nil {
		return content{}, noInfo, err
	}
	defer s.Close()
	c, err := w.put(s, baseDir)
	return c, s.Info, err
}

// keep stores a file's content, if that is still c.
func (w *Workspace) keep(from safefs.Reader, name string, c content) error {
	if !c.Kind.isFile() || w.has(c) {
		return nil
	}
	s, err := openSource(from, name)
	if err != nil {
		return err
	}
	defer s.Close()
	if s.Size != c.Size {
		return errUnstable
	}
	got, err := w.put(s, baseDir)
	if err == nil && got.Hash != c.Hash {
		err = errUnstable
	}
	return err
}

// keepBase is keep for files up to maxBase.
func (w *Workspace) keepBase(from safefs.Reader, name string, c content) error {
	if c.Size > maxBase {
		return nil
	}
	return w.keep(from, name, c)
}

// openStored opens a content as a file or link of its kind.
func (w *Workspace) openStored(c content) (source, error) {
	s, err := openSource(w.state, c.stored())
	s.Mode = c.Kind.mode()
	return s, err
}

// fetch brings into the store those of the contents that a snapshot or git has.
func (w *Workspace) fetch(ctx context.Context, contents ...content) error {
	var ids []string
	for _, c := range contents {
		if c.Kind.isFile() && !w.has(c) && w.state.Link(keptDir+"/"+c.id(), w.state, c.stored()) != nil {
			ids = append(ids, c.id())
		}
	}
	return w.fetchBlobs(ctx, ids, func(string, content) {})
}

// fetchBlobs stores blobs of the project's history. It passes over those that are not there.
func (w *Workspace) fetchBlobs(ctx context.Context, ids []string, got func(id string, c content)) error {
	if len(ids) == 0 {
		return nil
	}
	b, err := w.openBare("blobs", len(ids[0])/2)
	if err != nil {
		return err
	}
	return b.blobs(ctx, ids, func(id string, size int64, data io.Reader) error {
		c, err := w.put(source{io.NopCloser(data), safefs.Info{Size: size}}, baseDir)
		got(id, c)
		return err
	})
}

// prune removes from the store what nothing needs.
func (w *Workspace) prune() error {
	stored, err := w.state.Glance(baseDir)
	if err != nil || len(stored) == 0 {
		return err
	}
	applies, err := w.readApplies()
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, e := range w.Files {
		if !e.InGit && e.Base.Kind.isFile() {
			needed[e.Base.id()] = true
		}
	}
	for _, c := range w.mode.NeededContents() {
		needed[c.id()] = true
	}
	for _, c := range w.Git.Committed {
		needed[c.File.id()] = true
	}
	for _, a := range applies {
		for _, s := range a.Steps {
			for _, c := range []content{s.Before, s.After, s.Old.Base, s.New.Base} {
				needed[c.id()] = true
			}
		}
	}
	return w.removeAllBut(baseDir, needed)
}

func (w *Workspace) removeAllBut(dir string, needed map[string]bool) error {
	entries, err := w.state.Glance(dir)
	for _, e := range entries {
		if !needed[e.Name] {
			err = errors.Join(err, w.state.RemoveAll(dir+"/"+e.Name))
		}
	}
	return err
}

// unstore makes a file or link with a stored content, and flushes it.
func (w *Workspace) unstore(c content, mode fs.FileMode, dir *safefs.Dir, name string) error {
	return w.extract(c, mode, dir, name, statefile.Flush)
}

// extract is unstore for a caller that flushes many files at once. It calls finish, if any, before closing a file.
func (w *Workspace) extract(c content, mode fs.FileMode, dir *safefs.Dir, name string, finish func(*os.File) error) error {
	s, err := w.openStored(c)
	if err != nil {
		return err
	}
	defer s.Close()
	got, err := s.create(dir, name, func(f *os.File) error {
		if err := f.Chmod(mode.Perm()); err != nil || finish == nil {
			return err
		}
		return finish(f)
	})
	if err == nil && got.Hash != c.Hash {
		err = w.damaged(c.stored())
	}
	return err
}

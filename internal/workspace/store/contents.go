package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/content"
)

func Stored(c content.Digest) string { return BaseDir + "/" + c.Id() }

func (w *Workspace) Has(c content.Digest) bool {
	_, err := w.State.Stat(Stored(c))
	return err == nil
}

// Put copies a source into a folder of the state, under its hash.
func (w *Workspace) Put(s content.Source, dir string) (content.Digest, error) {
	if err := w.MarkUnflushed(CopiesMark); err != nil {
		return content.Digest{}, err
	}
	k := content.KindOf(s.Mode)
	s.Mode = 0o600
	temporary := dir + "/" + rand.Text()
	c, err := s.Create(w.State, temporary, nil)
	if c.Kind = k; err != nil {
		return c, err
	}
	if info, err := w.State.Stat(dir + "/" + c.Id()); err == nil && info.Size == c.Size { // and it may be shared
		return c, w.State.Remove(temporary)
	}
	return c, w.State.Rename(temporary, w.State, dir+"/"+c.Id())
}

// Store stores whatever a file holds now.
func (w *Workspace) Store(from safefs.Reader, name string) (content.Digest, safefs.Info, error) {
	s, err := content.OpenChange(from, name)
	if err != nil {
		return content.Digest{}, content.NoInfo, err
	}
	defer s.Close()
	c, err := w.Put(s, BaseDir)
	return c, s.Info, err
}

// Keep stores a file's content, if that is still c.
func (w *Workspace) Keep(from safefs.Reader, name string, c content.Digest) error {
	if !c.Kind.IsFile() || w.Has(c) {
		return nil
	}
	s, err := content.Open(from, name)
	if err != nil {
		return err
	}
	defer s.Close()
	if s.Size != c.Size {
		return content.ErrUnstable
	}
	got, err := w.Put(s, BaseDir)
	if err == nil && got.Hash != c.Hash {
		err = content.ErrUnstable
	}
	return err
}

// KeepBase is keep for files up to maxBase.
func (w *Workspace) KeepBase(from safefs.Reader, name string, c content.Digest) error {
	if c.Size > content.MaxBase {
		return nil
	}
	return w.Keep(from, name, c)
}

// OpenStored opens a content as a file or link of its kind.
func (w *Workspace) OpenStored(c content.Digest) (content.Source, error) {
	s, err := content.Open(w.State, Stored(c))
	s.Mode = c.Kind.Mode()
	return s, err
}

// Fetch brings into the store those of the contents that a snapshot or git has.
func (w *Workspace) Fetch(ctx context.Context, contents ...content.Digest) error {
	var ids []string
	for _, c := range contents {
		if c.Kind.IsFile() && !w.Has(c) && w.State.Link(KeptDir+"/"+c.Id(), w.State, Stored(c)) != nil {
			ids = append(ids, c.Id())
		}
	}
	return w.FetchBlobs(ctx, ids, func(string, content.Digest) {})
}

// FetchBlobs stores blobs of the project's history. It passes over those that are not there.
func (w *Workspace) FetchBlobs(ctx context.Context, ids []string, got func(id string, c content.Digest)) error {
	if len(ids) == 0 {
		return nil
	}
	b, err := w.OpenBare("blobs", len(ids[0])/2)
	if err != nil {
		return err
	}
	return b.Blobs(ctx, ids, func(id string, size int64, data io.Reader) error {
		c, err := w.Put(content.Source{ReadCloser: io.NopCloser(data), Info: safefs.Info{Size: size}}, BaseDir)
		got(id, c)
		return err
	})
}

// Prune removes from the store what nothing needs.
func (w *Workspace) Prune() error {
	stored, err := w.State.Glance(BaseDir)
	if err != nil || len(stored) == 0 {
		return err
	}
	applies, err := w.ReadApplies()
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, e := range w.Files {
		if !e.InGit && e.Base.Kind.IsFile() {
			needed[e.Base.Id()] = true
		}
	}
	for _, c := range w.Mode.NeededContents() {
		needed[c.Id()] = true
	}
	for _, c := range w.Git.Committed {
		needed[c.File.Id()] = true
	}
	for _, a := range applies {
		for _, s := range a.Steps {
			for _, c := range []content.Digest{s.Before, s.After, s.Old.Base, s.New.Base} {
				needed[c.Id()] = true
			}
		}
	}
	return w.RemoveAllBut(BaseDir, needed)
}

func (w *Workspace) RemoveAllBut(dir string, needed map[string]bool) error {
	entries, err := w.State.Glance(dir)
	for _, e := range entries {
		if !needed[e.Name] {
			err = errors.Join(err, w.State.RemoveAll(dir+"/"+e.Name))
		}
	}
	return err
}

// Unstore makes a file or link with a stored content, and flushes it.
func (w *Workspace) Unstore(c content.Digest, mode fs.FileMode, dir *safefs.Dir, name string) error {
	return w.Extract(c, mode, dir, name, statefile.Flush)
}

// Extract is unstore for a caller that flushes many files at once. It calls finish, if any, before closing a file.
func (w *Workspace) Extract(c content.Digest, mode fs.FileMode, dir *safefs.Dir, name string, finish func(*os.File) error) error {
	s, err := w.OpenStored(c)
	if err != nil {
		return err
	}
	defer s.Close()
	got, err := s.Create(dir, name, func(f *os.File) error {
		if err := f.Chmod(mode.Perm()); err != nil || finish == nil {
			return err
		}
		return finish(f)
	})
	if err == nil && got.Hash != c.Hash {
		err = w.Damaged(Stored(c))
	}
	return err
}

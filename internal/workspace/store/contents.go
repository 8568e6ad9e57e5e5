package store

import (
	"context"
	"crypto/rand"
	"io"
	"io/fs"
	"os"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/content"
)

// Contents is the room's store of file contents. It holds the bases that git does not have, and all that the last applies need
// to be undone. Each content is a file in ContentsDir, named by its hash. Those files never change, so snapshots and forks link
// to them.
type Contents struct{ w *Workspace }

// Contents returns the room's store of file contents.
func (w *Workspace) Contents() Contents { return Contents{w} }

// ContentPath returns the path of a stored content, relative to the room's folder.
func ContentPath(c content.Digest) string { return ContentsDir + "/" + c.ID() }

// Has reports whether a content is stored.
func (cs Contents) Has(c content.Digest) bool {
	_, err := cs.w.State.Stat(ContentPath(c))
	return err == nil
}

// CopyInto copies a source into a folder of the state, under its hash.
func (cs Contents) CopyInto(s content.Source, dir string) (content.Digest, error) {
	if err := cs.w.Unflushed().Mark(CopiesMark); err != nil {
		return content.Digest{}, err
	}
	kind := content.KindOf(s.Mode)
	s.Mode = 0o600 // a link too is stored as a regular file
	temporary := dir + "/" + rand.Text()
	c, err := s.Create(cs.w.State, temporary, nil)
	c.Kind = kind
	if err != nil {
		return c, err
	}
	stored := dir + "/" + c.ID()
	if info, err := cs.w.State.Stat(stored); err == nil && info.Size == c.Size { // keep that one, which may be shared
		return c, cs.w.State.Remove(temporary)
	}
	return c, cs.w.State.Rename(temporary, cs.w.State, stored)
}

// Add stores whatever a file holds now.
func (cs Contents) Add(from safefs.Reader, name string) (content.Digest, safefs.Info, error) {
	s, err := content.OpenLimited(from, name)
	if err != nil {
		return content.Digest{}, content.NoInfo, err
	}
	defer s.Close()
	c, err := cs.CopyInto(s, ContentsDir)
	return c, s.Info, err
}

// AddData stores the next size bytes of data as a plain file.
func (cs Contents) AddData(data io.Reader, size int64) (content.Digest, error) {
	return cs.CopyInto(content.Source{ReadCloser: io.NopCloser(data), Info: safefs.Info{Size: size}}, ContentsDir)
}

// AddIfUnchanged stores a file's content if that is still c, and otherwise returns content.ErrUnstable.
func (cs Contents) AddIfUnchanged(from safefs.Reader, name string, c content.Digest) error {
	if !c.Kind.IsFile() || cs.Has(c) {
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
	got, err := cs.CopyInto(s, ContentsDir)
	if err == nil && got.Hash != c.Hash {
		err = content.ErrUnstable
	}
	return err
}

// AddBase is AddIfUnchanged, but does nothing for a file over content.MaxBaseSize.
func (cs Contents) AddBase(from safefs.Reader, name string, c content.Digest) error {
	if c.Size > content.MaxBaseSize {
		return nil
	}
	return cs.AddIfUnchanged(from, name, c)
}

// Open opens a content as a file or link of its kind.
func (cs Contents) Open(c content.Digest) (content.Source, error) {
	s, err := content.Open(cs.w.State, ContentPath(c))
	s.Mode = c.Kind.Mode()
	return s, err
}

// Fetch brings into the store those of the contents that a snapshot or git has.
func (cs Contents) Fetch(ctx context.Context, contents ...content.Digest) error {
	var ids []string
	for _, c := range contents {
		if !c.Kind.IsFile() || cs.Has(c) {
			continue
		}
		if err := cs.w.State.Link(SnapshotContentsDir+"/"+c.ID(), cs.w.State, ContentPath(c)); err != nil {
			ids = append(ids, c.ID())
		}
	}
	return cs.FetchBlobs(ctx, ids, func(string, content.Digest) {})
}

// FetchBlobs stores blobs of the project's history. It passes over those that are not there.
func (cs Contents) FetchBlobs(ctx context.Context, ids []string, got func(id string, c content.Digest)) error {
	if len(ids) == 0 {
		return nil
	}
	b, err := cs.w.OpenBare("blobs", len(ids[0])/2)
	if err != nil {
		return err
	}
	return b.Blobs(ctx, ids, func(id string, size int64, data io.Reader) error {
		c, err := cs.AddData(data, size)
		got(id, c)
		return err
	})
}

// Prune removes from the store what nothing needs.
func (cs Contents) Prune() error {
	stored, err := cs.w.State.Glance(ContentsDir)
	if err != nil || len(stored) == 0 {
		return err
	}
	applies, err := cs.w.ReadApplies()
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, e := range cs.w.Files {
		if !e.InGit && e.Base.Kind.IsFile() {
			needed[e.Base.ID()] = true
		}
	}
	for _, c := range cs.w.Mode.NeededContents() {
		needed[c.ID()] = true
	}
	for _, c := range cs.w.Git.Committed {
		needed[c.File.ID()] = true
	}
	for _, a := range applies {
		for _, s := range a.Steps {
			for _, c := range []content.Digest{s.Before, s.After, s.Old.Base, s.New.Base} {
				needed[c.ID()] = true
			}
		}
	}
	return cs.w.RemoveAllBut(ContentsDir, needed)
}

// ExtractAndFlush makes a file or link with a stored content, and flushes it.
func (cs Contents) ExtractAndFlush(c content.Digest, mode fs.FileMode, dir *safefs.Dir, name string) error {
	return cs.Extract(c, mode, dir, name, statefile.Flush)
}

// Extract is ExtractAndFlush for a caller that flushes many files at once. It calls finish, if any, before closing a file.
func (cs Contents) Extract(c content.Digest, mode fs.FileMode, dir *safefs.Dir, name string, finish func(*os.File) error) error {
	s, err := cs.Open(c)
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
		err = cs.w.DamagedError(ContentPath(c))
	}
	return err
}

package workspace

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agent-room/room/internal/safefs"
)

// A kind is a file's mode as git sees it.
type kind uint32

const (
	absent     kind = 0
	special    kind = 1
	folder     kind = 0o040000
	plain      kind = 0o100644
	executable kind = 0o100755
	link       kind = 0o120000
)

func kindOf(mode fs.FileMode) kind {
	switch {
	case mode.IsDir():
		return folder
	case mode&fs.ModeSymlink != 0:
		return link
	case !mode.IsRegular():
		return special
	case mode&0o100 != 0:
		return executable
	}
	return plain
}

func (k kind) isFile() bool { return k == plain || k == executable || k == link }

// content is all that counts when two files are compared. The hash is git's for a blob, so a base
// that git already holds need not be stored again.
type content struct {
	Kind kind
	Size int64
	Hash [sha1.Size]byte
}

func (c content) id() string { return hex.EncodeToString(c.Hash[:]) }

// A source is an open file, or a link's target.
type source struct {
	io.ReadCloser
	safefs.Info
}

func openSource(dir *safefs.Dir, name string) (source, error) {
	f, info, err := dir.OpenFile(name)
	if err == nil {
		return source{f, info}, nil
	}
	if info, statErr := dir.Stat(name); statErr == nil && kindOf(info.Mode) == link {
		target, err := dir.Readlink(name)
		info.Size = int64(len(target))
		return source{io.NopCloser(strings.NewReader(target)), info}, err
	}
	return source{}, err
}

var (
	errUnstable = errors.New("it changed while it was being read")
	buffers     = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

// copyTo writes the source to w, and says what it was.
func (s source) copyTo(w io.Writer) (content, error) {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", s.Size)
	n, err := io.CopyBuffer(io.MultiWriter(hash, w), io.LimitReader(s.ReadCloser, s.Size), buffer[:])
	if err == nil && n != s.Size {
		err = errUnstable
	}
	return content{Kind: kindOf(s.Mode), Size: s.Size, Hash: [sha1.Size]byte(hash.Sum(nil))}, err
}

// create makes a new file or link from the source. It calls finish, if any, before closing a file.
func (s source) create(dir *safefs.Dir, name string, finish func(*os.File) error) (content, error) {
	if kindOf(s.Mode) == link {
		var target strings.Builder
		c, err := s.copyTo(&target)
		if err != nil {
			return c, err
		}
		return c, dir.Symlink(target.String(), name)
	}
	f, err := dir.Create(name, s.Mode.Perm())
	if err != nil {
		return content{}, err
	}
	c, err := s.copyTo(f)
	if err == nil && finish != nil {
		err = finish(f)
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = dir.Remove(name)
	}
	return c, err
}

// duplicate copies a file with its mode and time, which build tools go by.
func duplicate(from *safefs.Dir, name string, to *safefs.Dir, newName string) (content, safefs.Info, error) {
	s, err := openSource(from, name)
	if err != nil {
		return content{}, safefs.Info{}, err
	}
	defer s.Close()
	c, err := s.create(to, newName, func(f *os.File) error { return f.Chmod(s.Mode.Perm() | 0o400) })
	if err == nil {
		err = to.SetMtime(newName, time.Unix(0, s.Mtime))
	}
	return c, s.Info, err
}

// read says what is at a path now. Only files and links get a size and a hash.
func read(dir *safefs.Dir, name string) (content, safefs.Info, error) {
	info, err := dir.Stat(name)
	switch {
	case safefs.Absent(err):
		return content{}, safefs.Info{}, nil
	case err != nil || !kindOf(info.Mode).isFile():
		return content{Kind: kindOf(info.Mode)}, info, err
	}
	s, err := openSource(dir, name)
	if err != nil {
		return content{}, info, err
	}
	defer s.Close()
	c, err := s.copyTo(io.Discard)
	return c, s.Info, err
}

// holds reports whether a path has the wanted content, reading it only if it must. Known is how the
// path looked when it last had.
func holds(dir *safefs.Dir, name string, want content, known safefs.Info) (bool, safefs.Info, error) {
	info, err := dir.Stat(name)
	switch {
	case safefs.Absent(err):
		return want.Kind == absent, safefs.Info{}, nil
	case err != nil || kindOf(info.Mode) != want.Kind || want.Kind.isFile() && info.Size != want.Size:
		return false, info, err
	case info == known:
		return true, info, nil
	}
	got, info, err := read(dir, name)
	return err == nil && got == want, info, err
}

// settled gives info if a later write would be sure to change it, and zero otherwise. File times are
// coarse, so a file written a moment ago can be written again with no trace.
func settled(info safefs.Info) safefs.Info {
	tick := 20 * time.Millisecond
	if info.Mtime%int64(time.Second) == 0 {
		tick = 3 * time.Second
	}
	if time.Since(time.Unix(0, info.Mtime)).Abs() < tick {
		return safefs.Info{}
	}
	return info
}

// maxBase is the largest file whose base is stored. Past it, diff takes the old side from the project.
const maxBase = 32 << 20

// keepBase stores a file's content, if that is still c.
func (w *Workspace) keepBase(from *safefs.Dir, name string, c content) error {
	stored := baseDir + "/" + c.id()
	if _, err := w.state.Stat(stored); err == nil || c.Size > maxBase {
		return nil
	}
	s, err := openSource(from, name)
	if err != nil {
		return err
	}
	defer s.Close()
	s.Mode = 0o600
	temporary := baseDir + "/" + rand.Text()
	got, err := s.create(w.state, temporary, nil)
	if err != nil {
		return err
	}
	if got.Hash != c.Hash {
		return errUnstable
	}
	return w.state.Rename(temporary, w.state, stored)
}

func (w *Workspace) pruneBase() error {
	dir, err := w.state.Sub(baseDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Names()
	if err != nil || len(names) == 0 {
		return err
	}
	needed := map[string]bool{}
	for _, e := range w.Files {
		if !e.InGit {
			needed[e.Base.id()] = true
		}
	}
	for _, name := range names {
		if !needed[name] {
			err = errors.Join(err, dir.Remove(name))
		}
	}
	return err
}

// inParallel calls f for each item. Neighbours go to the same worker, so sorted paths contend less for their folder.
func inParallel[T any](ctx context.Context, items []T, f func(T) error) error {
	const batch = 64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for start := 0; start < len(items); start += batch {
		group.Go(func() error {
			for _, item := range items[start:min(start+batch, len(items))] {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := f(item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

package workspace

import (
	"crypto/rand"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	stdhash "hash"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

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

// mode is what a new file of this kind gets.
func (k kind) mode() fs.FileMode {
	if k == link {
		return fs.ModeSymlink
	}
	return fs.FileMode(k).Perm()
}

// content is all that counts when two files are compared. The hash is git's for a blob, so a base
// that git already holds need not be stored again.
type content struct {
	Kind kind
	Size int64
	Hash hash
}

type hash = [sha1.Size]byte

func (c content) id() string { return hex.EncodeToString(c.Hash[:]) }

// file gives c if it is a file or link, and otherwise nothing.
func (c content) file() content {
	if !c.Kind.isFile() {
		return content{}
	}
	return c
}

// noInfo is what is known of a file that must be read.
var noInfo safefs.Info

// A source is an open file, or a link's target.
type source struct {
	io.ReadCloser
	safefs.Info
}

func openSource(dir safefs.Reader, name string) (source, error) {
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
	errUnstable = safefs.ErrUnstable
	errIsFolder = unix.EISDIR
	buffers     = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

// copyTo writes the source to w, and says what it was.
func (s source) copyTo(w io.Writer) (content, error) {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	sum := sha1.New()
	sum.Write(blobHeader(s.Size))
	n, err := io.CopyBuffer(io.MultiWriter(sum, w), io.LimitReader(s.ReadCloser, s.Size), buffer[:])
	if err == nil && n != s.Size {
		err = errUnstable
	}
	return content{Kind: kindOf(s.Mode), Size: s.Size, Hash: hash(sum.Sum(nil))}, err
}

// fill is copyTo for an empty file. Where the filesystem has reflinks, the two then share their blocks.
func (s source) fill(f *os.File) (content, error) {
	from, ok := s.ReadCloser.(*os.File)
	if !ok || s.Size == 0 || safefs.Clone(f, from) != nil {
		return s.copyTo(f)
	}
	// The source is in the page cache and the clone is not, so hash the source if it is sure to be the same.
	c, err := s.copyTo(io.Discard)
	if now, statErr := from.Stat(); statErr == nil && now.Size() == s.Size && now.ModTime().UnixNano() == s.Mtime && s.Settled() {
		return c, err
	}
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return c, err
	}
	if err := f.Truncate(0); err != nil {
		return c, err
	}
	return s.copyTo(f)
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
	c, err := s.fill(f)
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

// A copied file has its content, and how the original and the copy looked.
type copied struct {
	content
	original, made safefs.Info
}

// duplicate copies a file or link with its mode and time, which build tools go by.
func duplicate(from *safefs.Dir, name string, to *safefs.Dir, newName string) (copied, error) {
	return duplicateKnowing(from, name, to, newName, func(safefs.Entry) ([]byte, error) { return nil, nil })
}

// duplicateKnowing first shows a regular file to known, which may refuse it, or give its hash so that it need not be read.
func duplicateKnowing(from *safefs.Dir, name string, to *safefs.Dir, newName string, known func(safefs.Entry) ([]byte, error)) (c copied, err error) {
	var id []byte
	var sum stdhash.Hash
	c.original, c.made, err = from.Copy(name, to, newName, func(e safefs.Entry) (_ io.Writer, err error) {
		if id, err = known(e); id != nil || err != nil {
			return nil, err
		}
		sum = sha1.New()
		sum.Write(blobHeader(e.Size))
		return sum, nil
	})
	if !errors.Is(err, unix.ELOOP) {
		if sum != nil {
			id = sum.Sum(nil)
		}
		c.Kind, c.Size = kindOf(c.original.Mode), c.original.Size
		copy(c.Hash[:], id)
		return c, err
	}
	s, err := openSource(from, name)
	if err != nil {
		return c, err
	}
	defer s.Close()
	if c.content, err = s.create(to, newName, nil); err == nil {
		err = to.SetMtime(newName, time.Unix(0, s.Mtime))
	}
	c.original = s.Info
	c.made, _ = to.Stat(newName) // or it is read again later
	return c, err
}

func blobHeader(size int64) []byte {
	return append(strconv.AppendInt([]byte("blob "), size, 10), 0)
}

// replace is duplicate through a rename, so that an interrupted copy is never taken for the file.
func replace(staging, from *safefs.Dir, name string, to *safefs.Dir) (content, error) {
	temporary := rand.Text()
	c, err := duplicate(from, name, staging, temporary)
	if err == nil {
		err = to.MkdirAll(parent(name))
	}
	if err == nil {
		err = staging.Rename(temporary, to, name)
	}
	return c.content, err
}

// readFile is read for a caller to which a folder is as good as nothing.
func readFile(dir safefs.Reader, name string) (content, safefs.Info, error) {
	c, info, err := read(dir, name)
	return c.file(), info, err
}

// read says what is at a path now. Only files and links get a size and a hash.
func read(dir safefs.Reader, name string) (content, safefs.Info, error) {
	info, err := dir.Stat(name)
	switch {
	case safefs.Absent(err):
		return content{}, noInfo, nil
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
func holds(dir safefs.Reader, name string, want content, known safefs.Info) (bool, safefs.Info, error) {
	info, err := dir.Stat(name)
	switch {
	case safefs.Absent(err):
		return want.Kind == absent, noInfo, nil
	case err != nil || kindOf(info.Mode) != want.Kind || want.Kind.isFile() && info.Size != want.Size:
		return false, info, err
	case info == known:
		return true, info, nil
	}
	got, info, err := read(dir, name)
	return err == nil && got == want, info, err
}

// settled gives info if a later write would be sure to change it, and otherwise only its mode and time, which match no file.
func settled(info safefs.Info) safefs.Info {
	if !info.Settled() {
		return safefs.Info{Mode: info.Mode, Mtime: info.Mtime}
	}
	return info
}

package content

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
	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/relpath"
)

// A Kind is a file's mode as git sees it.
type Kind uint32

const (
	Absent     Kind = 0
	Special    Kind = 1
	Folder     Kind = 0o040000
	Plain      Kind = 0o100644
	Executable Kind = 0o100755
	Link       Kind = 0o120000
)

func KindOf(mode fs.FileMode) Kind {
	switch {
	case mode.IsDir():
		return Folder
	case mode&fs.ModeSymlink != 0:
		return Link
	case !mode.IsRegular():
		return Special
	case mode&0o100 != 0:
		return Executable
	}
	return Plain
}

func (k Kind) IsFile() bool { return k == Plain || k == Executable || k == Link }

// Mode is what a new file of this kind gets.
func (k Kind) Mode() fs.FileMode {
	if k == Link {
		return fs.ModeSymlink
	}
	return fs.FileMode(k).Perm()
}

// Digest is all that counts when two files are compared. The hash is git's for a blob, so a base
// that git already holds need not be stored again.
type Digest struct {
	Kind Kind
	Size int64
	Hash Hash
}

type Hash = [sha1.Size]byte

func (c Digest) ID() string { return hex.EncodeToString(c.Hash[:]) }

// File gives c if it is a file or link, and otherwise nothing.
func (c Digest) File() Digest {
	if !c.Kind.IsFile() {
		return Digest{}
	}
	return c
}

// NoInfo is what is known of a file that must be read.
var NoInfo safefs.Info

// A Source is an open file, or a link's target.
type Source struct {
	io.ReadCloser
	safefs.Info
}

func Open(dir safefs.Reader, name string) (Source, error) {
	f, info, err := dir.OpenFile(name)
	if err == nil {
		return Source{f, info}, nil
	}
	if info, statErr := dir.Stat(name); statErr == nil && KindOf(info.Mode) == Link {
		target, err := dir.Readlink(name)
		info.Size = int64(len(target))
		return Source{io.NopCloser(strings.NewReader(target)), info}, err
	}
	return Source{}, err
}

var (
	ErrUnstable = safefs.ErrUnstable
	ErrIsFolder = unix.EISDIR
	buffers     = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

// CopyTo writes the source to w, and says what it was.
func (s Source) CopyTo(w io.Writer) (Digest, error) {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	sum := sha1.New()
	sum.Write(BlobHeader(s.Size))
	n, err := io.CopyBuffer(io.MultiWriter(sum, w), io.LimitReader(s.ReadCloser, s.Size), buffer[:])
	if err == nil && n != s.Size {
		err = ErrUnstable
	}
	return Digest{Kind: KindOf(s.Mode), Size: s.Size, Hash: Hash(sum.Sum(nil))}, err
}

// fill is copyTo for an empty file. Where the filesystem has reflinks, the two then share their blocks.
func (s Source) fill(f *os.File) (Digest, error) {
	from, ok := s.ReadCloser.(*os.File)
	if !ok || s.Size == 0 || safefs.Clone(f, from) != nil {
		return s.CopyTo(f)
	}
	// The source is in the page cache and the clone is not, so hash the source if it is sure to be the same.
	c, err := s.CopyTo(io.Discard)
	if now, statErr := from.Stat(); statErr == nil && now.Size() == s.Size && now.ModTime().UnixNano() == s.Mtime && s.Settled() {
		return c, err
	}
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return c, err
	}
	if err := f.Truncate(0); err != nil {
		return c, err
	}
	return s.CopyTo(f)
}

// Create makes a new file or link from the source. It calls finish, if any, before closing a file.
func (s Source) Create(dir *safefs.Dir, name string, finish func(*os.File) error) (Digest, error) {
	if KindOf(s.Mode) == Link {
		var target strings.Builder
		c, err := s.CopyTo(&target)
		if err != nil {
			return c, err
		}
		return c, dir.Symlink(target.String(), name)
	}
	f, err := dir.Create(name, s.Mode.Perm())
	if err != nil {
		return Digest{}, err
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

// A Copied file has its content, and how the original and the copy looked.
type Copied struct {
	Digest
	Original, Made safefs.Info
}

// Copy copies a file or link with its mode and time, which build tools go by.
func Copy(from *safefs.Dir, name string, to *safefs.Dir, newName string) (Copied, error) {
	return CopyWithKnownHash(from, name, to, newName, func(safefs.Entry) ([]byte, error) { return nil, nil })
}

// CopyWithKnownHash first shows a regular file to known, which may refuse it, or give its hash so that it need not be read.
func CopyWithKnownHash(from *safefs.Dir, name string, to *safefs.Dir, newName string, known func(safefs.Entry) ([]byte, error)) (c Copied, err error) {
	var id []byte
	var sum stdhash.Hash
	c.Original, c.Made, err = from.Copy(name, to, newName, func(e safefs.Entry) (_ io.Writer, err error) {
		if id, err = known(e); id != nil || err != nil {
			return nil, err
		}
		sum = sha1.New()
		sum.Write(BlobHeader(e.Size))
		return sum, nil
	})
	if !errors.Is(err, unix.ELOOP) {
		if sum != nil {
			id = sum.Sum(nil)
		}
		c.Kind, c.Size = KindOf(c.Original.Mode), c.Original.Size
		copy(c.Hash[:], id)
		return c, err
	}
	s, err := Open(from, name)
	if err != nil {
		return c, err
	}
	defer s.Close()
	if c.Digest, err = s.Create(to, newName, nil); err == nil {
		err = to.SetMtime(newName, time.Unix(0, s.Mtime))
	}
	c.Original = s.Info
	c.Made, _ = to.Stat(newName) // or it is read again later
	return c, err
}

func BlobHeader(size int64) []byte {
	return append(strconv.AppendInt([]byte("blob "), size, 10), 0)
}

// Replace is duplicate through a rename, so that an interrupted copy is never taken for the file.
func Replace(staging, from *safefs.Dir, name string, to *safefs.Dir) (Digest, error) {
	temporary := rand.Text()
	c, err := Copy(from, name, staging, temporary)
	if err == nil {
		err = to.MkdirAll(relpath.Parent(name))
	}
	if err == nil {
		err = staging.Rename(temporary, to, name)
	}
	return c.Digest, err
}

// ReadFile is read for a caller to which a folder is as good as nothing.
func ReadFile(dir safefs.Reader, name string) (Digest, safefs.Info, error) {
	c, info, err := Read(dir, name)
	return c.File(), info, err
}

// Read says what is at a path now. Only files and links get a size and a hash.
func Read(dir safefs.Reader, name string) (Digest, safefs.Info, error) {
	info, err := dir.Stat(name)
	switch {
	case safefs.Absent(err):
		return Digest{}, NoInfo, nil
	case err != nil || !KindOf(info.Mode).IsFile():
		return Digest{Kind: KindOf(info.Mode)}, info, err
	}
	s, err := Open(dir, name)
	if err != nil {
		return Digest{}, info, err
	}
	defer s.Close()
	c, err := s.CopyTo(io.Discard)
	return c, s.Info, err
}

// Matches reports whether a path has the wanted content, reading it only if it must. Known is how the
// path looked when it last had.
func Matches(dir safefs.Reader, name string, want Digest, known safefs.Info) (bool, safefs.Info, error) {
	info, err := dir.Stat(name)
	switch {
	case safefs.Absent(err):
		return want.Kind == Absent, NoInfo, nil
	case err != nil || KindOf(info.Mode) != want.Kind || want.Kind.IsFile() && info.Size != want.Size:
		return false, info, err
	case info == known:
		return true, info, nil
	}
	got, info, err := Read(dir, name)
	return err == nil && got == want, info, err
}

// SettledInfo gives info if a later write would be sure to change it, and otherwise only its mode and time, which match no file.
func SettledInfo(info safefs.Info) safefs.Info {
	if !info.Settled() {
		return safefs.Info{Mode: info.Mode, Mtime: info.Mtime}
	}
	return info
}

// OpenLimited opens a file that was within maxChange a moment ago. A running room may have grown it since.
func OpenLimited(dir safefs.Reader, name string) (Source, error) {
	s, err := Open(dir, name)
	if err == nil && s.Size > MaxChangeSize {
		s.Close()
		return s, ErrUnstable
	}
	return s, err
}

// ReadLine gives a file of one line, or "".
func ReadLine(dir safefs.Reader, name string) string {
	data, _ := dir.ReadFile(name, relpath.MaxPath)
	return strings.TrimSpace(string(data))
}

func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// UpdateID is the content as an update names it.
func (c Digest) UpdateID() string {
	if !c.Kind.IsFile() {
		return update.Absent
	}
	return c.ID()
}

// KeepPermissions gives the project's permissions, executable or not as the new kind is.
func KeepPermissions(project, other fs.FileMode, k Kind) fs.FileMode {
	switch {
	case KindOf(project) == k:
		return project
	case k == Executable && project&0o666 == other&0o666:
		return other | 0o100
	case k == Executable:
		return project | 0o100 | project&0o044>>2
	}
	return project &^ 0o111
}

package content

import (
	"crypto/rand"
	"crypto/sha1"
	"errors"
	stdhash "hash"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
)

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

// fill is CopyTo for an empty file. Where the filesystem has reflinks, the two files then share their blocks.
func (s Source) fill(f *os.File) (Digest, error) {
	from, ok := s.ReadCloser.(*os.File)
	if !ok || s.Size == 0 || safefs.Clone(f, from) != nil {
		return s.CopyTo(f)
	}
	// The source is in the page cache and the clone is not, so hash the source if it is sure to be the same.
	c, err := s.CopyTo(io.Discard)
	now, statErr := from.Stat()
	unchanged := statErr == nil && now.Size() == s.Size && now.ModTime().UnixNano() == s.Mtime
	if unchanged && s.Settled() {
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
func CopyWithKnownHash(
	from *safefs.Dir, name string, to *safefs.Dir, newName string, known func(safefs.Entry) ([]byte, error),
) (c Copied, err error) {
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
	if errors.Is(err, unix.ELOOP) {
		return copyLink(from, name, to, newName)
	}
	if sum != nil {
		id = sum.Sum(nil)
	}
	c.Kind = KindOf(c.Original.Mode)
	c.Size = c.Original.Size
	copy(c.Hash[:], id)
	return c, err
}

// copyLink is Copy for a symbolic link.
func copyLink(from *safefs.Dir, name string, to *safefs.Dir, newName string) (c Copied, err error) {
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

// Replace copies a file or link to the same name in another tree. It goes through staging and a rename, so that an interrupted
// copy is never taken for the file.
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

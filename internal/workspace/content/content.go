// Package content reads, hashes and copies single files and symbolic links.
//
// Two files are the same if they have the same Digest: git's mode, the size, and git's hash of the blob. Reading a file is
// avoided where its safefs.Info is the one that it had when its Digest was last known.
package content

import (
	"crypto/sha1"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
)

// NoInfo matches no file. Pass it where nothing is known of a file, so that it is read.
var NoInfo safefs.Info

// A Source is an open file, or a link's target.
type Source struct {
	io.ReadCloser
	safefs.Info
}

// Open opens a regular file, or a link without following it.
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

// Errors from reading a file.
var (
	ErrUnstable = safefs.ErrUnstable // it changed while it was read
	ErrIsFolder = unix.EISDIR
)

type copyBuffer = [128 << 10]byte

var buffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// CopyTo writes the source to w, and returns the Digest of what it wrote.
func (s Source) CopyTo(w io.Writer) (Digest, error) {
	buffer := buffers.Get().(*copyBuffer)
	defer buffers.Put(buffer)
	sum := sha1.New()
	sum.Write(BlobHeader(s.Size))
	n, err := io.CopyBuffer(io.MultiWriter(sum, w), io.LimitReader(s.ReadCloser, s.Size), buffer[:])
	if err == nil && n != s.Size {
		err = ErrUnstable
	}
	return Digest{Kind: KindOf(s.Mode), Size: s.Size, Hash: Hash(sum.Sum(nil))}, err
}

// ReadFile is Read for a caller to which a folder or a special file is as good as absent.
func ReadFile(dir safefs.Reader, name string) (Digest, safefs.Info, error) {
	c, info, err := Read(dir, name)
	return c.File(), info, err
}

// Read returns what is at a path now. Only files and links get a size and a hash. An absent path is no error.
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

// Matches reports whether a path has the wanted content. It does not read a file whose Info is still known, the one that it had
// when it last held that content.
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

// OpenLimited is Open, but fails with ErrUnstable for a file over MaxChangeSize. A running room may have grown it since the
// scan.
func OpenLimited(dir safefs.Reader, name string) (Source, error) {
	s, err := Open(dir, name)
	if err == nil && s.Size > MaxChangeSize {
		s.Close()
		return s, ErrUnstable
	}
	return s, err
}

// ReadLine returns the text of a file of one line, or "" if it cannot be read.
func ReadLine(dir safefs.Reader, name string) string {
	data, _ := dir.ReadFile(name, relpath.MaxPath)
	return strings.TrimSpace(string(data))
}

// Exists reports whether a path of the host's leads to anything.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

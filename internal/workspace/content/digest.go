package content

import (
	"crypto/sha1"
	"encoding/hex"
	"io/fs"
	"strconv"

	"github.com/agent-room/room/internal/update"
)

// A Kind is a file's mode as git sees it.
type Kind uint32

// The kinds of file. Special is a device, a socket or a FIFO.
const (
	Absent     Kind = 0
	Special    Kind = 1
	Folder     Kind = 0o040000
	Plain      Kind = 0o100644
	Executable Kind = 0o100755
	Link       Kind = 0o120000
)

// KindOf returns the Kind of a file with the given mode.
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

// IsFile reports whether k has content: it is a regular file or a link.
func (k Kind) IsFile() bool { return k == Plain || k == Executable || k == Link }

// Mode returns the mode that a new file of this kind gets.
func (k Kind) Mode() fs.FileMode {
	if k == Link {
		return fs.ModeSymlink
	}
	return fs.FileMode(k).Perm()
}

// KeepPermissions returns the permissions for a file of kind k that replaces one with the mode project. They stay as they are
// but for the execute bits, which come from the mode other if that agrees on reading and writing.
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

// Digest is all that counts when two files are compared. The hash is git's for a blob, so a base
// that git already holds need not be stored again.
type Digest struct {
	Kind Kind
	Size int64
	Hash Hash
}

// A Hash is git's SHA-1 name for a blob.
type Hash = [sha1.Size]byte

// ID returns the hash in hexadecimal, as git writes it.
func (c Digest) ID() string { return hex.EncodeToString(c.Hash[:]) }

// UpdateID returns the name that package update has for this content.
func (c Digest) UpdateID() string {
	if !c.Kind.IsFile() {
		return update.Absent
	}
	return c.ID()
}

// File returns c if it is a file or link, and otherwise the zero Digest.
func (c Digest) File() Digest {
	if !c.Kind.IsFile() {
		return Digest{}
	}
	return c
}

// BlobHeader returns what git hashes in front of a blob's data.
func BlobHeader(size int64) []byte {
	return append(strconv.AppendInt([]byte("blob "), size, 10), 0)
}

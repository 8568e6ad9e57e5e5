// Command foldfs shows one folder at another as APFS would: a name is kept as it was written, and found in any case and
// either Unicode form. It prints a line when it is ready, and ends with its input.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hanwen/go-fuse/v2/fuse/nodefs"
	"github.com/hanwen/go-fuse/v2/fuse/pathfs"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

func main() {
	folding := pathfs.NewPathNodeFs(fs{pathfs.NewLoopbackFileSystem(os.Args[1]), os.Args[1]}, nil)
	server, err := fuse.NewServer(nodefs.NewFileSystemConnector(folding.Root(), &nodefs.Options{}).RawFS(), os.Args[2], &fuse.MountOptions{DirectMountStrict: true, DisableXAttrs: true})
	if err != nil {
		log.Fatal(err)
	}
	go server.Serve()
	fmt.Println(server.WaitMount())
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = server.Unmount()
}

type fs struct {
	pathfs.FileSystem
	top string
}

func fold(name string) string { return cases.Fold().String(norm.NFD.String(name)) }

// stored gives the spelling on disk of as much of a path as exists.
func (f fs) stored(name string) (found string) {
	for part := range strings.SplitSeq(name, "/") {
		entries, _ := os.ReadDir(path.Join(f.top, found))
		for _, e := range entries {
			if fold(e.Name()) == fold(part) {
				part = e.Name()
			}
		}
		found = path.Join(found, part)
	}
	return found
}

func (f fs) Rename(from, to string, c *fuse.Context) fuse.Status {
	old, taken := f.stored(from), f.stored(to)
	if old == taken {
		taken = path.Join(path.Dir(taken), path.Base(to))
	}
	return f.FileSystem.Rename(old, taken, c)
}

func (f fs) GetAttr(name string, c *fuse.Context) (*fuse.Attr, fuse.Status) {
	return f.FileSystem.GetAttr(f.stored(name), c)
}

func (f fs) Chmod(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Chmod(f.stored(name), mode, c)
}

func (f fs) Utimens(name string, read, written *time.Time, c *fuse.Context) fuse.Status {
	return f.FileSystem.Utimens(f.stored(name), read, written, c)
}

func (f fs) Access(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Access(f.stored(name), mode, c)
}

func (f fs) Link(from, to string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Link(f.stored(from), f.stored(to), c)
}

func (f fs) Mkdir(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Mkdir(f.stored(name), mode, c)
}

func (f fs) Rmdir(name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Rmdir(f.stored(name), c)
}

func (f fs) Unlink(name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Unlink(f.stored(name), c)
}

func (f fs) Open(name string, flags uint32, c *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Open(f.stored(name), flags, c)
}

func (f fs) Create(name string, flags, mode uint32, c *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Create(f.stored(name), flags, mode, c)
}

func (f fs) OpenDir(name string, c *fuse.Context) ([]fuse.DirEntry, fuse.Status) {
	return f.FileSystem.OpenDir(f.stored(name), c)
}

func (f fs) Symlink(target, name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Symlink(target, f.stored(name), c)
}

func (f fs) Readlink(name string, c *fuse.Context) (string, fuse.Status) {
	return f.FileSystem.Readlink(f.stored(name), c)
}

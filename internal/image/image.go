// Package image keeps the known images that virtual machines boot.
//
// An image is a read-only disk file, with the kernel and drivers that were found in it. No archive is ever unpacked on
// the host: its entries go straight into that disk, so no name or link in one can lead anywhere.
package image

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agent-room/room/internal/statefile"
)

// The images that a machine has unless another is named.
const (
	Default = "default"
	Desktop = "desktop" // if it has a screen
)

// Usual returns the name of the image that a machine has unless another is named.
func Usual(desktop bool) string {
	if desktop {
		return Desktop
	}
	return Default
}

// format is the version of all that is in a store.
const format = 1

// Names in an image's folder. The drivers' files are beside them.
const (
	recordFile = "image.json"
	rootFile   = "root"
	kernelFile = "kernel"
)

// An Image is what its folder's record says.
type Image struct {
	Format     int             `json:"format"`
	Name       string          `json:"name,omitempty"` // by which it was opened
	Digest     string          `json:"digest"`         // of its configuration, which holds those of its layers
	Created    time.Time       `json:"created"`
	Filesystem string          `json:"filesystem"`
	Env        []string        `json:"env"`
	Desktop    bool            `json:"desktop"`
	Agents     []string        `json:"agents"`
	Kernel     *Kernel         `json:"kernel"` // nil if it has none
	Files      map[string]file `json:"files"`  // the root

	dir string
}

// A Kernel is one that has been found in an image.
type Kernel struct {
	Release string              `json:"release"`
	ELF     bool                `json:"elf"`     // it has been unpacked, which saves a machine the time
	Drivers map[string][]string `json:"drivers"` // the files to load for each, in order; none if it is built in
	Files   map[string]file     `json:"files"`

	dir string
}

type file struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Root is the path of the image's disk.
func (i *Image) Root() string { return filepath.Join(i.dir, rootFile) }

// Size is the size of all of the image's files.
func (i *Image) Size() (bytes int64) {
	for _, f := range i.paths() {
		bytes += f.Size
	}
	return bytes
}

// File is the path of the kernel itself.
func (k *Kernel) File() string { return filepath.Join(k.dir, kernelFile) }

// Digest tells kernels apart.
func (k *Kernel) Digest() string { return k.Files[kernelFile].SHA256 }

// Modules gives the files to load for some drivers, in order.
func (k *Kernel) Modules(drivers ...string) (paths []string, err error) {
	for _, driver := range drivers {
		files, ok := k.Drivers[driver]
		if !ok {
			return nil, fmt.Errorf("the image's kernel, %.80q, has no driver %s; use an image from room image build", k.Release, driver)
		}
		for _, name := range files {
			if path := filepath.Join(k.dir, name); !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths, nil
}

// paths returns each of the image's files by its path.
func (i *Image) paths() map[string]file {
	paths := map[string]file{i.Root(): i.Files[rootFile]}
	if i.Kernel != nil {
		for name, f := range i.Kernel.Files {
			paths[filepath.Join(i.Kernel.dir, name)] = f
		}
	}
	return paths
}

// sealed is the time that an image's files are given. One that has another has been written since.
var sealed = time.Unix(1e9, 0)

var records = statefile.Schema[Image]{Format: format}

func load(dir string) (*Image, error) {
	i, err := records.Read(filepath.Join(dir, recordFile))
	if err != nil {
		return nil, err
	}
	i.dir = dir
	if i.Kernel != nil {
		i.Kernel.dir = dir
	}
	return &i, nil
}

func (i *Image) writeRecord(dir string) error {
	data, _ := records.Encode(*i) // which cannot fail
	return statefile.WriteFile(filepath.Join(dir, recordFile), data, 0o444)
}

// check compares the image's files with their digests. It runs at every start, so it reads only those whose size or time has changed.
func (i *Image) check() error {
	paths := i.paths()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if info, err := os.Stat(path); err == nil && info.Size() == paths[path].Size && info.ModTime().Equal(sealed) {
			continue
		}
		if now, err := measure(path); err != nil {
			return err
		} else if now != paths[path] {
			return fmt.Errorf("%s no longer matches its digest", path)
		}
		_ = os.Chtimes(path, time.Time{}, sealed) // or it is read again
	}
	return nil
}

// measure reads a file for its size and digest.
func measure(path string) (file, error) {
	f, err := os.Open(path)
	if err != nil {
		return file{}, err
	}
	defer f.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, f)
	return file{size, fmt.Sprintf("%x", hash.Sum(nil))}, err
}

// seal flushes a finished file, and makes it read-only.
func seal(path string) (file, error) {
	f, err := os.Open(path)
	if err != nil {
		return file{}, err
	}
	defer f.Close()
	measured, err := measure(path)
	if err != nil {
		return file{}, err
	}
	if err := f.Sync(); err != nil {
		return file{}, err
	}
	return measured, markSealed(path)
}

// markSealed makes a file read-only, and gives it the time by which check knows that it has not been written since.
func markSealed(path string) error {
	if err := os.Chmod(path, 0o444); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, sealed)
}

func sealAll(dir string, names []string) (files map[string]file, err error) {
	files = map[string]file{}
	for _, name := range names {
		if files[name], err = seal(filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Keep puts all that the image boots with into a folder, which stays usable if the image is removed from the store.
func (i *Image) Keep(dir string) error {
	for path := range i.paths() {
		kept := filepath.Join(dir, filepath.Base(path))
		if os.Link(path, kept) == nil {
			continue
		}
		if err := copyFile(path, kept); err != nil {
			return err
		}
	}
	return i.writeRecord(dir)
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := create(to, in); err != nil {
		return err
	}
	return markSealed(to)
}

func create(path string, content io.Reader) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return cmp.Or(err, out.Close())
}

// Kept opens what Keep has put in a folder.
func Kept(dir string) (*Image, error) {
	i, err := load(dir)
	if err != nil {
		return nil, err
	}
	return i, i.check()
}

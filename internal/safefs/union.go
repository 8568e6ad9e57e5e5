package safefs

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// How overlayfs with userxattr marks, in one layer, what is gone from those below.
const (
	whiteoutMode = fs.ModeDevice | fs.ModeCharDevice
	opaqueAttr   = "user.overlay.opaque"
)

// Whiteout reports whether this is the mark of a deletion.
func (i Info) Whiteout() bool { return i.Mode&whiteoutMode != 0 }

// A Reader is a tree that can be read without following a link: a Dir or a Union.
type Reader interface {
	Stat(name string) (Info, error)
	List(name string, buffer []Entry) ([]Entry, error)
	OpenFile(name string) (*os.File, Info, error)
	ReadFile(name string, limit int64) ([]byte, error)
	Readlink(name string) (string, error)
}

// A Union reads two layers as overlayfs shows them, with no mount.
type Union struct{ Upper, Lower *Dir }

// ShowsLower reports whether nothing in the upper layer covers what the lower one has at and below name.
func (u Union) ShowsLower(name string) bool {
	if name == "." {
		return true
	}
	dir := u.Upper
	for part := range strings.SplitSeq(name, "/") {
		info, err := dir.Stat(part)
		if err != nil {
			return Absent(err)
		} else if !info.Mode.IsDir() || dir.Layer().Opaque(part) {
			return false
		}
		if dir, err = dir.Sub(part); err != nil {
			return false
		}
		defer dir.Close()
	}
	return true
}

// layer gives the layer that decides what is at name.
func (u Union) layer(name string) *Dir {
	if _, err := u.Upper.Stat(name); Absent(err) {
		if _, err := u.Lower.Stat(name); !Absent(err) && u.ShowsLower(name) {
			return u.Lower
		}
	}
	return u.Upper
}

// Stat implements Reader.
func (u Union) Stat(name string) (Info, error) {
	info, err := u.layer(name).Stat(name)
	if info.Whiteout() {
		return Info{}, u.Upper.wrap("stat", name, unix.ENOENT)
	}
	return info, err
}

// OpenFile implements Reader.
func (u Union) OpenFile(name string) (*os.File, Info, error) {
	f, info, err := u.layer(name).OpenFile(name)
	if err != nil {
		if _, gone := u.Stat(name); gone != nil {
			err = gone
		}
	}
	return f, info, err
}

// ReadFile implements Reader.
func (u Union) ReadFile(name string, limit int64) ([]byte, error) {
	if _, err := u.Stat(name); err != nil {
		return nil, err
	}
	return u.layer(name).ReadFile(name, limit)
}

// Readlink implements Reader.
func (u Union) Readlink(name string) (string, error) { return u.layer(name).Readlink(name) }

// List implements Reader.
func (u Union) List(name string, buffer []Entry) ([]Entry, error) {
	entries, err := u.Upper.List(name, buffer)
	if info, _ := u.Lower.Stat(name); info.Mode.IsDir() && (err == nil || Absent(err)) && u.ShowsLower(name) {
		above := make(map[string]bool, len(entries))
		for _, e := range entries {
			above[e.Name] = true
		}
		var below []Entry
		below, err = u.Lower.List(name, nil)
		entries = append(entries, slices.DeleteFunc(below, func(e Entry) bool { return above[e.Name] })...)
	}
	return slices.DeleteFunc(entries, Entry.Whiteout), err
}

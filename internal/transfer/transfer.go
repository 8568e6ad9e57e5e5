// Package transfer copies a file or a folder from one tree to another, as room cp does, and follows no link in either.
//
// Send turns the source into a stream. Receive, which trusts nothing in that, holds its files under names that mean nothing to
// any program, and Delivery.Place gives them their own. Either end can be on the host, or be the stage in a running room.
package transfer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
)

// The limits of one copy.
const (
	MaxBytes   = 10e9
	MaxEntries = 500_000

	maxPath      = 4000
	maxNameBytes = 64 << 20 // of all names and link targets together
	maxEntrySize = 16 << 10 // as a message
)

// A Tree is a folder to copy from or to. If Below is set, Top is the upper layer of an overlay that is not mounted.
type Tree struct{ Top, Below *safefs.Dir }

func (t Tree) view() safefs.Reader {
	if t.Below != nil {
		return safefs.Union{Upper: t.Top, Lower: t.Below}
	}
	return t.Top
}

// An entry is one message of the stream. A regular file's content follows it, and a folder comes before what is in it.
type entry struct {
	Name   []byte // from the top of the copy, which is "."
	Mode   fs.FileMode
	Size   int64  `json:",omitempty"`
	Target []byte `json:",omitempty"` // of a link
	End    bool   `json:",omitempty"` // the stream is whole, and this is no file
}

func isLink(mode fs.FileMode) bool { return mode.Type() == fs.ModeSymlink }

// A Summary says what a copy holds.
type Summary struct {
	Files   int    `json:"files"`
	Bytes   int64  `json:"bytes"`
	Skipped []Note `json:"skipped"`
}

// A Note is a remark on one path.
type Note struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

const reasonSpecial = "it is a socket, a pipe or a device"

// Send writes the stream of what is at name in a tree. The paths in the Summary are from there. filter may be nil.
func Send(w io.Writer, from Tree, name string, filter Filter) (Summary, error) {
	s := sender{out: w, view: from.view(), top: name, filter: filter, Summary: Summary{Skipped: []Note{}}}
	if err := refuseLinks(s.view, name); err != nil {
		return Summary{}, err
	}
	info, err := s.view.Stat(name)
	if safefs.Absent(err) {
		return Summary{}, fmt.Errorf("there is no %s; check the path", name)
	} else if err != nil {
		return Summary{}, err
	}
	if !info.Mode.IsDir() && !info.Mode.IsRegular() {
		return Summary{}, fmt.Errorf("%s cannot be copied, since %s; name a file or a folder", name, reasonSpecial)
	}
	if err := s.send(".", info.Mode); err != nil {
		return Summary{}, err
	}
	return s.Summary, wire.Send(w, entry{End: true})
}

// downTo lists the paths from the top of a tree, which it leaves out, to name.
func downTo(name string) (paths []string) {
	for ; name != "."; name = path.Dir(name) {
		paths = append(paths, name)
	}
	slices.Reverse(paths)
	return paths
}

// refuseLinks fails if name is a link, or is below one.
func refuseLinks(view safefs.Reader, name string) error {
	for _, step := range downTo(name) {
		if target, err := view.Readlink(step); err == nil {
			return fmt.Errorf("%s is a link to %.200s, and no link is followed; name the path that you mean", step, target)
		}
	}
	return nil
}

type sender struct {
	out    io.Writer
	view   safefs.Reader
	top    string
	filter Filter
	Summary
}

func (s *sender) send(name string, mode fs.FileMode) error {
	source := path.Join(s.top, name)
	e := entry{Name: []byte(name), Mode: mode}
	if s.filter != nil && name != "." {
		if reason := s.filter(name, mode); reason != "" {
			s.Skipped = append(s.Skipped, Note{name, reason})
			return nil
		}
	}
	switch {
	case len(name) > maxPath:
		return fmt.Errorf("a path below %s is longer than %d bytes; pack the folder with tar, and copy that", s.top, maxPath)
	case mode.IsRegular():
		return s.sendFile(source, e)
	case mode.IsDir():
		return s.sendFolder(source, e)
	case isLink(mode):
		target, err := s.view.Readlink(source)
		if err != nil {
			return err
		}
		e.Target = []byte(target)
		s.Files++
	default:
		s.Skipped = append(s.Skipped, Note{name, reasonSpecial})
	}
	return wire.Send(s.out, e)
}

func (s *sender) sendFile(source string, e entry) error {
	file, info, err := s.view.OpenFile(source)
	if err != nil {
		return fmt.Errorf("%w; make it readable, or copy less", err)
	}
	defer file.Close()
	e.Size = info.Size
	if err := wire.Send(s.out, e); err != nil {
		return err
	}
	s.Files++
	s.Bytes += e.Size
	if _, err = io.CopyN(s.out, file, e.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w; copy it again", source, safefs.ErrUnstable)
	}
	return err
}

func (s *sender) sendFolder(source string, e entry) error {
	children, err := s.view.List(source, nil)
	if err != nil {
		return fmt.Errorf("%w; make it readable, or copy less", err)
	}
	if err := wire.Send(s.out, e); err != nil {
		return err
	}
	slices.SortFunc(children, func(a, b safefs.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, child := range children {
		if child.Err != nil {
			return child.Err
		}
		if strings.HasPrefix(child.Name, holdingPrefix) { // it may be this very copy
			continue
		}
		if err := s.send(path.Join(string(e.Name), child.Name), child.Mode); err != nil {
			return err
		}
	}
	return nil
}

// Pipe runs the two ends of a copy at once. If the sender fails first, its error is the result.
func Pipe(send func(io.Writer) error, receive func(io.Reader) error) error {
	r, w := io.Pipe()
	sent := make(chan error, 1)
	go func() {
		sent <- send(w)
		w.Close()
	}()
	err := receive(r)
	var first error
	select {
	case first = <-sent:
	default:
		r.Close()
		<-sent
	}
	if err != nil && first != nil {
		return first
	}
	return err
}

func errTooLarge() error {
	return fmt.Errorf("one copy takes at most %s in %d files; copy less at a time, or pipe it through room run", text.Size(MaxBytes), MaxEntries)
}

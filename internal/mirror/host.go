package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/text"
)

const (
	mostNotes = 10
	mostNames = 256 << 20 // the total length of the names in one sync, and of all known names
)

// A Host is the half that has the original files.
type Host struct {
	Trees        []Tree
	Limits       Limits
	Resumed      bool                  // The guest already has the trees, from an earlier Host.
	Spool        *os.File              // Spool holds a sync's data until all of it has arrived.
	LostAndFound LostAndFound          // It is needed if a writable tree is one file, or is Lost.
	Note         func(string)          // Note is told, a few times at most, of files that are left out or kept twice.
	Progress     func(done, total int) // Progress, if set, is told how many files have been sent.

	states []*treeState
	notes  []string
}

// Serve sends the trees, and then takes each sync. It returns nil when the stream ends, and drops a sync that is cut off.
func (h *Host) Serve(stream io.ReadWriter) error {
	r, w := connect(stream)
	defer func() {
		for _, s := range h.states {
			if s.dir != nil {
				s.dir.Close()
			}
		}
	}()
	var err error
	if h.Resumed {
		err = h.resume()
	} else {
		err = h.sendAll(w)
	}
	for err == nil {
		err = h.takeSync(r, w)
	}
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF, unix.EPIPE, unix.ECONNRESET} {
		if errors.Is(err, end) {
			return nil
		}
	}
	return err
}

// takeSync receives one sync, commits it and answers the guest. A sync that fails is in the answer, and is no error.
func (h *Host) takeSync(r reader, w writer) error {
	received, err := h.receive(r)
	if err != nil {
		return err
	}
	answer := frame{kind: doneFrame}
	if failure := received.commit(); failure != nil {
		answer.text = failure.Error()
	}
	w.put(answer)
	errSpool := h.Spool.Truncate(0)
	errAnswer := w.Flush()
	return cmp.Or(errSpool, errAnswer)
}

func (h *Host) note(note string) {
	switch {
	case slices.Contains(h.notes, note) || len(h.notes) > mostNotes:
		return
	case len(h.notes) == mostNotes:
		h.Note("more files were not copied as they are")
	default:
		h.Note(note)
	}
	h.notes = append(h.notes, note)
}

// A usage totals the space, the count and the length of the names of some files.
type usage struct {
	bytes        int64
	files, names int
}

// add counts a file in, or with a sign of -1 counts it out.
func (l *usage) add(name string, bytes int64, sign int) {
	l.bytes += int64(sign) * bytes
	l.files += sign
	l.names += sign * len(name)
}

func (l usage) fits(limits Limits) bool {
	return l.bytes <= limits.Bytes && l.files <= limits.Files && l.names <= mostNames
}

func (l Limits) String() string { return fmt.Sprintf("%s or %d files", text.Size(l.Bytes), l.Files) }

// add opens a tree and scans it.
func (h *Host) add(t Tree) (*scan, error) {
	s, err := open(t)
	if err != nil {
		return nil, err
	}
	s.foundName = h.nextFoundName(t)
	h.states = append(h.states, s)
	return s.scan(h.note)
}

func (h *Host) sendAll(w writer) error {
	var scans []*scan
	var all usage
	for _, t := range h.Trees {
		v, err := h.add(t)
		if err != nil {
			return err
		}
		for _, c := range v.changed {
			all.add(c.name, c.bytes, 1)
		}
		scans = append(scans, v)
		if !all.fits(h.Limits) {
			return fmt.Errorf("with %s, the room's files are over the limit of %v; give a larger --disk, or show it less", t.Path, h.Limits)
		}
	}
	buffer := make([]byte, chunk)
	done := 0
	count := func() {
		done++
		if h.Progress != nil && (done%100 == 0 || done == all.files) {
			h.Progress(done, all.files)
		}
	}
	for i, v := range scans {
		header := frame{kind: treeFrame, a: int64(i), name: v.Path}
		if v.Writable {
			header.b = 1
		}
		w.put(header)
		for _, name := range v.Covered {
			w.put(frame{kind: coverFrame, name: name})
		}
		sent := v.send(w, buffer, count)
		if len(sent) == 0 {
			return cmp.Or(w.Flush(), fmt.Errorf("%s cannot be read; mount something that you can read", v.Path))
		}
		for _, c := range sent {
			if v.Writable {
				v.known[c.name] = c.stamp
			}
		}
	}
	w.put(frame{kind: doneFrame})
	return w.Flush()
}

// resume works out which files an earlier Host has given the guest: those that have not changed since Tree.Seen.
func (h *Host) resume() error {
	for _, t := range h.Trees {
		if !t.Writable {
			h.states = append(h.states, &treeState{Tree: t})
			continue
		}
		if t.Lost {
			s, err := h.LostAndFound.open(t, h.nextFoundName(t))
			if err != nil {
				return err
			}
			h.states = append(h.states, s)
			continue
		}
		v, err := h.add(t)
		if err != nil {
			return err
		}
		for _, c := range v.changed {
			if c.Mode.IsDir() || c.Ctime < t.Seen.UnixNano() {
				v.known[c.name] = c.stamp
			}
		}
	}
	return nil
}

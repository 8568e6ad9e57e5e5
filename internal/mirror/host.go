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
	mostNames = 256 << 20 // bytes, in one sync and in all that is known
)

// A Host is the half that has the originals.
type Host struct {
	Trees        []Tree
	Limits       Limits
	Resumed      bool                  // the guest has the trees from an earlier Host
	Spool        *os.File              // holds a sync's data until all of it is there
	LostAndFound LostAndFound          // needed if a writable tree is one file, or Lost
	Note         func(string)          // is told of what is left out or kept twice, a few times at most
	Progress     func(done, total int) // if set, it is told how many files have been sent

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
		var s *batch
		if s, err = h.receive(r); err == nil {
			answer := frame{kind: doneFrame}
			if failure := s.commit(); failure != nil {
				answer.text = failure.Error()
			}
			w.put(answer)
			err = cmp.Or(h.Spool.Truncate(0), w.Flush())
		}
	}
	if slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, unix.EPIPE, unix.ECONNRESET}, func(end error) bool { return errors.Is(err, end) }) {
		return nil
	}
	return err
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

// A load is what some files take.
type usage struct {
	bytes        int64
	files, names int
}

func (l *usage) add(name string, bytes int64, sign int) {
	l.bytes, l.files, l.names = l.bytes+int64(sign)*bytes, l.files+sign, l.names+sign*len(name)
}

func (l usage) fits(limits Limits) bool {
	return l.bytes <= limits.Bytes && l.files <= limits.Files && l.names <= mostNames
}

func (l Limits) String() string { return fmt.Sprintf("%s or %d files", text.Size(l.Bytes), l.Files) }

func (h *Host) add(t Tree) (*scan, error) {
	s, err := open(t)
	if err != nil {
		return nil, err
	}
	s.foundName, h.states = h.nextFoundName(t), append(h.states, s)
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
		if scans = append(scans, v); !all.fits(h.Limits) {
			return fmt.Errorf("with %s, the room's files are over the limit of %v; give a larger --disk, or show it less", t.Path, h.Limits)
		}
	}
	buffer, done := make([]byte, chunk), 0
	count := func() {
		if done++; h.Progress != nil && (done%100 == 0 || done == all.files) {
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

// recall works out what the guest has been given.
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

package mirror

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// A batch is one sync that has been received and checked, and not yet committed.
type batch struct {
	*Host
	steps     []step
	usage     usage
	spooled   int64
	removed   int
	conflicts []string // the conflicts over trees that are one file; they do not hold up the other steps
	failure   error    // an error of the spool or an exceeded limit; the rest of the sync is then dropped
}

// A step is a frame that changes a file, with the places of its data in the spool.
type step struct {
	frame
	treeState *treeState
	extents   []extent
	size      int64
	bytes     int64
}

type extent struct{ offset, length, inSpool int64 }

func (h *Host) receive(r reader) (*batch, error) {
	a := &batch{Host: h}
	var in *treeState
	for {
		f, err := r.next()
		switch {
		case err != nil:
			return nil, err
		case f.kind == doneFrame:
			return a, nil
		case f.kind == noteFrame:
			h.note(fmt.Sprintf("in the room, %.300s", f.text))
		case f.kind == treeFrame && f.a >= 0 && f.a < int64(len(h.states)) && h.states[f.a].Writable:
			in = h.states[f.a]
		case in == nil || !slices.Contains([]kind{dirFrame, linkFrame, fileFrame, removeFrame}, f.kind):
			return nil, malformed("a frame of kind %d", f.kind)
		case !in.takes(f):
			return nil, malformed("the name %.80q", f.name)
		case in.Lost && f.kind == removeFrame:
		default:
			if in.Lost {
				h.note(fmt.Sprintf("%s is no longer there, so what the room had changed in it goes to %s", in.Path, h.LostAndFound.describe(in.foundName)))
				f.name = path.Join(in.foundName, f.name)
			}
			if err := a.add(r, step{frame: f, treeState: in}); err != nil {
				return nil, err
			}
		}
	}
}

// takes reports whether a frame's name stays within the tree, and out of what is mounted in it.
func (s *treeState) takes(f frame) bool {
	switch {
	case s.file != "":
		return f.name == treeRoot && f.kind == fileFrame
	case f.name == treeRoot:
		return f.kind == dirFrame || s.Lost && f.kind == fileFrame
	case len(f.name) > longestPath || strings.Contains(f.name+f.text, "\x00") || path.Clean("/"+f.name) != "/"+f.name || f.name == "":
		return false
	}
	return !strings.Contains("/"+f.name+"/", "/"+tempName+"/") &&
		!hostpath.WithinAny(f.name, s.Covered)
}

// add appends a step, after it has spooled the data of a file.
func (a *batch) add(r reader, s step) error {
	for s.kind == fileFrame {
		f, err := r.next()
		if err != nil {
			return err
		}
		if f.kind == endFrame {
			s.size = f.a
			break
		}
		if f.kind != dataFrame || f.a < 0 || f.b <= 0 || f.b > chunk {
			return malformed("a frame of kind %d in a file", f.kind)
		}
		taken := inBlocks(f.a%block + f.b)
		s.bytes += taken
		a.usage.bytes += taken
		spool := &spooler{batch: a}
		a.check()
		if a.failure == nil {
			s.extents = append(s.extents, extent{f.a, f.b, a.spooled})
		}
		if _, err := io.CopyN(spool, r, f.b); err != nil {
			return err
		}
	}
	if s.kind == dirFrame || s.kind == linkFrame {
		s.bytes = block
		a.usage.bytes += block
	}
	a.usage.add(s.name+s.text, 0, 1)
	if s.kind == removeFrame {
		if _, known := s.treeState.known[s.name]; known && a.removed < a.Limits.Files {
			a.removed++
			a.usage.files-- // Known files are within the limit already, so their removal does not count.
		}
	}
	a.check()
	if a.failure == nil && s.size >= 0 {
		a.steps = append(a.steps, s)
	}
	return nil
}

func (a *batch) check() {
	if a.failure == nil && !a.usage.fits(a.Limits) {
		a.failure = a.overLimit()
		a.steps = nil
	}
}

func (a *batch) overLimit() error {
	if a.Resumed {
		return fmt.Errorf("they are over the limit of %v, where each hard link counts as a copy; run the room again with a larger --disk", a.Limits)
	}
	return fmt.Errorf("they are over the limit of %v, where each hard link counts as a copy; remove some, or give a larger --disk", a.Limits)
}

// A spooler writes to the spool and never returns an error, so that the stream stays in step when the disk is full.
type spooler struct{ *batch }

func (s *spooler) Write(p []byte) (int, error) {
	if s.failure == nil {
		_, s.failure = s.Spool.WriteAt(p, s.spooled)
		s.spooled += int64(len(p))
	}
	return len(p), nil
}

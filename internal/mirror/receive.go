package mirror

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// An arrival is one sync, checked and not yet carried out.
type arrival struct {
	*Host
	steps   []step
	load    load
	spooled int64
	removed int
	clashes []string // over trees that are one file, which hold nothing else up
	failure error    // with the spool, or with the limits; the rest of the sync is then dropped
}

// A step is a frame that changes something.
type step struct {
	frame
	side    *side
	extents []extent
	size    int64
	bytes   int64
}

type extent struct{ offset, length, inSpool int64 }

func (h *Host) receive(r reader) (*arrival, error) {
	a := &arrival{Host: h}
	var in *side
	for {
		f, err := r.next()
		switch {
		case err != nil:
			return nil, err
		case f.kind == doneFrame:
			return a, nil
		case f.kind == noteFrame:
			h.note(fmt.Sprintf("in the room, %.300s", f.text))
		case f.kind == treeFrame && f.a >= 0 && f.a < int64(len(h.sides)) && h.sides[f.a].Writable:
			in = h.sides[f.a]
		case in == nil || !slices.Contains([]kind{dirFrame, linkFrame, fileFrame, removeFrame}, f.kind):
			return nil, malformed("a frame of kind %d", f.kind)
		case !in.takes(f):
			return nil, malformed("the name %.80q", f.name)
		case in.Lost && f.kind == removeFrame:
		default:
			if in.Lost {
				h.note(fmt.Sprintf("%s is no longer there, so what the room had changed in it goes to %s", in.Path, h.Refuge.describe(in.haven)))
				f.name = path.Join(in.haven, f.name)
			}
			if err := a.add(r, step{frame: f, side: in}); err != nil {
				return nil, err
			}
		}
	}
}

// takes reports whether a frame keeps to the tree, and out of what is mounted in it.
func (s *side) takes(f frame) bool {
	switch {
	case s.file != "":
		return f.name == top && f.kind == fileFrame
	case f.name == top:
		return f.kind == dirFrame || s.Lost && f.kind == fileFrame
	case len(f.name) > longestPath || strings.Contains(f.name+f.text, "\x00") || path.Clean("/"+f.name) != "/"+f.name || f.name == "":
		return false
	}
	return !strings.Contains("/"+f.name+"/", "/"+temporary+"/") &&
		!hostpath.WithinAny(f.name, s.Covered)
}

func (a *arrival) add(r reader, s step) error {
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
		s.bytes, a.load.bytes = s.bytes+taken, a.load.bytes+taken
		spool := &spooler{arrival: a}
		if a.check(); a.failure == nil {
			s.extents = append(s.extents, extent{f.a, f.b, a.spooled})
		}
		if _, err := io.CopyN(spool, r, f.b); err != nil {
			return err
		}
	}
	if s.kind == dirFrame || s.kind == linkFrame {
		s.bytes, a.load.bytes = block, a.load.bytes+block
	}
	if a.load.add(s.name+s.text, 0, 1); s.kind == removeFrame {
		if _, known := s.side.known[s.name]; known && a.removed < a.Limits.Files {
			a.removed, a.load.files = a.removed+1, a.load.files-1 // those are within the limit already
		}
	}
	if a.check(); a.failure == nil && s.size >= 0 {
		a.steps = append(a.steps, s)
	}
	return nil
}

func (a *arrival) check() {
	if a.failure == nil && !a.load.fits(a.Limits) {
		a.failure, a.steps = a.overLimit(), nil
	}
}

func (a *arrival) overLimit() error {
	if a.Resumed {
		return fmt.Errorf("they are over the limit of %v, where each hard link counts as a copy; run the room again with a larger --disk", a.Limits)
	}
	return fmt.Errorf("they are over the limit of %v, where each hard link counts as a copy; remove some, or give a larger --disk", a.Limits)
}

// A spooler takes all that it is given, so that the stream stays in step when the disk is full.
type spooler struct{ *arrival }

func (s *spooler) Write(p []byte) (int, error) {
	if s.failure == nil {
		_, s.failure = s.Spool.WriteAt(p, s.spooled)
		s.spooled += int64(len(p))
	}
	return len(p), nil
}

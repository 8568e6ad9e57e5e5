package runs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// limits bound the output that a room keeps, of all its runs together. The oldest segment goes first.
type limits struct {
	total, segment int64
	segments       int
}

// KeptBytes is the most output that a room keeps.
const KeptBytes = 2_000_000_000

var keptOutput = limits{total: KeptBytes, segment: 50_000_000, segments: 200}

// A segment is one file of output.
type segment struct {
	run    int   // the number of the run that printed it
	offset int64 // how much that run had printed before
}

// segmentName sorts as the segments do.
const segmentName = "output-%09d-%018d"

func (s segment) path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf(segmentName, s.run, s.offset))
}

// listSegments lists the segments in a folder, the oldest first.
func listSegments(dir string) []segment {
	entries, _ := os.ReadDir(dir) // the room may have been removed
	var all []segment
	for _, entry := range entries {
		var s segment
		if _, err := fmt.Sscanf(entry.Name(), segmentName, &s.run, &s.offset); err == nil {
			all = append(all, s)
		}
	}
	return all
}

// An outputWriter writes one run's segments. It finishes each before it makes the next.
type outputWriter struct {
	dir     string
	limits  limits
	current segment
	file    *os.File
	size    int64 // of the current segment
}

func newOutputWriter(dir string, l limits) (*outputWriter, error) {
	first := segment{run: 1}
	if all := listSegments(dir); len(all) > 0 {
		first.run = all[len(all)-1].run + 1
	}
	w := &outputWriter{dir: dir, limits: l}
	return w, w.begin(first)
}

// begin goes on in a new segment, and deletes old ones until that can be filled within the limits.
func (w *outputWriter) begin(s segment) error {
	older := listSegments(w.dir)
	file, err := os.OpenFile(s.path(w.dir), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	w.file.Close()
	w.current, w.file, w.size = s, file, 0
	keepNewest(w.dir, older, w.limits.total-w.limits.segment, w.limits.segments-1)
	return nil
}

// keepNewest deletes the oldest segments until the rest are within a size and a count.
func keepNewest(dir string, segments []segment, bytes int64, count int) {
	for i, s := range slices.Backward(segments) {
		if info, err := os.Stat(s.path(dir)); err == nil {
			bytes -= info.Size()
		}
		if bytes < 0 || len(segments)-i > count {
			_ = os.Remove(s.path(dir)) // it only takes space
		}
	}
}

// Trim leaves the stopped room in a folder the last 100 MB of its output, so that it is small enough to keep once removed.
func Trim(folder string) {
	dir := filepath.Join(folder, Dir)
	keepNewest(dir, listSegments(dir), 2*keptOutput.segment, keptOutput.segments)
}

func (w *outputWriter) write(p []byte) error {
	for len(p) > 0 {
		if w.size == w.limits.segment {
			if err := w.begin(segment{run: w.current.run, offset: w.current.offset + w.size}); err != nil {
				return err
			}
		}
		n, err := w.file.Write(p[:min(int64(len(p)), w.limits.segment-w.size)])
		w.size += int64(n)
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

// CopyOptions say what output to copy.
type CopyOptions struct {
	Follow  bool              // go on until the run has ended
	Earlier bool              // begin with what is kept of the room's earlier runs
	Dropped func(bytes int64) // is called where output is missing because of KeptBytes
}

// Copy writes the output of a background run to w, as its terminal got it. It returns the run as it was at the last read.
func (r *Record) Copy(ctx context.Context, w io.Writer, o CopyOptions) (Run, error) {
	last := r.read()
	c := copier{dir: r.dir, at: segment{run: last.Number}, lastRun: last.Number, dropped: o.Dropped, buffer: make([]byte, 256<<10)}
	if o.Earlier {
		c.at = segment{}
	}
	defer func() { c.file.Close() }()
	for {
		run := r.Run() // before the output, so that none comes after an end
		if err := c.catchUp(ctx, w); err != nil || !o.Follow || !run.Running() {
			return run, err
		}
		if err := sleep(ctx); err != nil {
			return run, err
		}
	}
}

// A copier reads segments in order, while they are written and deleted.
type copier struct {
	dir     string
	lastRun int
	dropped func(bytes int64)
	buffer  []byte

	at      segment  // the place of the next byte
	current segment  // which file is
	file    *os.File // nil before the first
}

// catchUp copies all that has been written so far.
func (c *copier) catchUp(ctx context.Context, w io.Writer) error {
	for {
		// If there is a next segment now, the current one is whole by the time that it is read.
		all := listSegments(c.dir)
		next := slices.IndexFunc(all, c.isAhead)
		if err := c.drain(ctx, w); err != nil || next < 0 {
			return err
		}
		if err := c.open(all[next]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}

// isAhead reports whether a segment is still to be copied.
func (c *copier) isAhead(s segment) bool {
	if s.run == c.at.run {
		return c.file == nil || s.offset > c.current.offset
	}
	return s.run > c.at.run && s.run <= c.lastRun
}

func (c *copier) open(s segment) error {
	file, err := os.Open(s.path(c.dir))
	if err != nil {
		return err
	}
	missing := s.offset
	if s.run == c.at.run {
		missing -= c.at.offset
	}
	if missing > 0 {
		c.dropped(missing)
	}
	c.file.Close()
	c.at, c.current, c.file = s, s, file
	return nil
}

// drain copies the rest of the current segment.
func (c *copier) drain(ctx context.Context, w io.Writer) error {
	for c.file != nil && ctx.Err() == nil {
		n, err := c.file.Read(c.buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		c.at.offset += int64(n)
		if _, err := w.Write(c.buffer[:n]); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

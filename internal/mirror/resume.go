package mirror

import (
	"bytes"
	"io/fs"
	"os"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
)

// alreadyWritten reports whether name already has what the step would put there, as it does after an earlier Host has failed
// midway.
func (c *committer) alreadyWritten(name string, now safefs.Info, s step) bool {
	switch s.kind {
	case dirFrame:
		return now.Mode|0o700 == fs.ModeDir|s.permissions()|0o700
	case linkFrame:
		target, err := c.dir.Readlink(name)
		return err == nil && target == s.text
	}
	file, info, err := c.dir.OpenFile(name)
	if err != nil {
		return false
	}
	defer file.Close()
	if info.Mode != s.permissions() || info.Size != s.size {
		return false
	}
	at := int64(0)
	for _, e := range s.extents {
		if e.offset < at || e.offset > s.size-e.length || !isBlank(file, at, e.offset) {
			return false
		}
		ours, theirs := make([]byte, e.length), make([]byte, e.length)
		_, errFile := file.ReadAt(ours, e.offset)
		_, errSpool := c.Spool.ReadAt(theirs, e.inSpool)
		at = e.offset + e.length
		if errFile != nil || errSpool != nil || !bytes.Equal(ours, theirs) {
			return false
		}
	}
	return isBlank(file, at, s.size)
}

// isBlank reports whether a part of a file reads as zeros.
func isBlank(file *os.File, from, to int64) bool {
	for from < to {
		start, end := safefs.NextData(file, from, to)
		if start >= to {
			break
		}
		data := make([]byte, min(chunk, end-start, to-start))
		if n, err := file.ReadAt(data, start); err != nil || n == 0 || len(bytes.TrimLeft(data, "\x00")) > 0 {
			return false
		}
		from = start + int64(len(data))
	}
	return true
}

// isSpare reports whether a name with the conflictSuffix is free to reuse: the guest has no file of its own at or below that
// name, which it could later replace or remove.
func (c *committer) isSpare(name string) bool {
	if old, had := c.known[name]; had && !old.Mode.IsDir() {
		return false
	} else if had {
		for other, known := range c.known {
			if !known.Mode.IsDir() && hostpath.Within(other, name) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(c.removals, func(removed string) bool { return hostpath.Within(c.onHost(removed), name) })
}

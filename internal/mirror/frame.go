package mirror

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

// A frame is one message of the protocol: a kind, two numbers and two strings. The kind says what the others mean.
type frame struct {
	kind       kind
	a, b       int64
	name, text string
}

type kind byte

const (
	treeFrame   kind = iota + 1 // what follows is in tree a, which is writable if b is 1
	coverFrame                  // name is a mount point
	dirFrame                    // name is a folder with permissions a
	linkFrame                   // name leads to text, and has the time b
	fileFrame                   // name has permissions a and the time b; its data follows, up to an endFrame
	dataFrame                   // b bytes at the offset a follow
	endFrame                    // the file has the size a, or if that is -1 could not be read
	removeFrame                 // name is gone
	noteFrame                   // text is for the user
	doneFrame                   // that is all; in the host's answer to a sync, text is its failure
)

const (
	chunk         = 256 << 10
	longestString = 4096
)

// buffered is the size of each buffer. A guest's system calls are costly, and a virtual serial port takes up to 32 KiB in
// one.
const buffered = 64 << 10

type writer struct{ *bufio.Writer }

// put buffers a frame. Any error is kept for Flush to return.
func (w writer) put(f frame) {
	b := binary.AppendVarint(binary.AppendVarint(append(w.AvailableBuffer(), byte(f.kind)), f.a), f.b)
	for _, s := range [...]string{f.name, f.text[:min(len(f.text), longestString)]} {
		b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
	}
	_, _ = w.Write(b)
}

type reader struct{ *bufio.Reader }

var errMalformed = errors.New("the room has sent something that no guest of room's would")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w (%s), so it was ended; its files are kept as of their last sync", errMalformed, fmt.Sprintf(format, args...))
}

func (r reader) next() (f frame, err error) {
	k, err := r.ReadByte()
	if err != nil {
		return f, err
	}
	var errA, errB error
	f.kind = kind(k)
	f.a, errA = binary.ReadVarint(r)
	f.b, errB = binary.ReadVarint(r)
	if err := cmp.Or(errA, errB); err != nil {
		return f, err
	}
	if f.name, err = r.string(); err == nil {
		f.text, err = r.string()
	}
	return f, err
}

func (r reader) string() (string, error) {
	length, err := binary.ReadUvarint(r)
	if err != nil {
		return "", err
	} else if length > longestString {
		return "", malformed("a name of %d bytes", length)
	}
	data, err := r.Peek(int(length))
	_, _ = r.Discard(len(data))
	return string(data), err
}

func connect(stream io.ReadWriter) (reader, writer) {
	return reader{bufio.NewReaderSize(stream, buffered)}, writer{bufio.NewWriterSize(stream, buffered)}
}

func (f frame) permissions() fs.FileMode { return fs.FileMode(f.a) & fs.ModePerm }

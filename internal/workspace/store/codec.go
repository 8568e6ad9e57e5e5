package store

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/content"
)

// The workspace's files are a header and then gob, which unlike JSON keeps names that are not UTF-8.
// Gob is too slow for the manifest's two long tables, which every command reads, so they follow it as
// records. A manifest of format 1 is all gob.
const (
	gobHeader      = "room manifest 1\n"
	manifestHeader = "room manifest 2\n"
)

// checkFormat refuses a file whose header has a higher number than the one that this release writes.
func (w *Workspace) checkFormat(name string, data []byte, header string) error {
	number := func(header string) (n int) {
		_, _ = fmt.Sscanf(header, "room manifest %d\n", &n) // any other line is damage, which the caller finds
		return n
	}
	line := string(data[:bytes.IndexByte(data, '\n')+1])
	if line == header {
		return nil
	}
	return statefile.CheckFormat(w.Path(name), number(line), number(header))
}

// ReadGob decodes a record of the state, and reports whether it was there. If not, it leaves into as it is.
func ReadGob[T any](w *Workspace, name string, into *T) (found bool, err error) {
	data, err := w.State.ReadFile(name, math.MaxInt64)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := w.checkFormat(name, data, gobHeader); err != nil {
		return false, err
	}
	body, ok := bytes.CutPrefix(data, []byte(gobHeader))
	if !ok || gob.NewDecoder(bytes.NewReader(body)).Decode(into) != nil {
		return false, w.DamagedError(name)
	}
	return true, nil
}

// WriteGob replaces a record of the state in one step, and flushes it.
func WriteGob[T any](w *Workspace, name string, value T) error {
	buffer := bytes.NewBufferString(gobHeader)
	if err := gob.NewEncoder(buffer).Encode(value); err != nil {
		return err
	}
	return w.State.WriteFile(name, buffer.Bytes())
}

// The sizes in bytes of an encoded safefs.Info and Entry. An entry is a byte of flags, the base, and two infos.
const (
	infoSize  = 44
	entrySize = 33 + 2*infoSize
)

var order = binary.LittleEndian

// encodeManifest returns the header, the gob of all but the two long tables, the three sizes, the names, and the entries.
func encodeManifest(m Manifest) ([]byte, error) {
	files, tracked := m.Files, m.Git.Tracked
	m.Files, m.Git.Tracked = nil, nil
	buffer := bytes.NewBufferString(manifestHeader)
	if err := gob.NewEncoder(buffer).Encode(m); err != nil {
		return nil, err
	}
	// The names come first, each ended by a zero, so that reading them takes one allocation.
	namesSize := len(files) + len(tracked)
	for name := range files {
		namesSize += len(name)
	}
	for name := range tracked {
		namesSize += len(name)
	}
	data := buffer.Bytes()
	for _, size := range []int{len(files), len(tracked), namesSize} {
		data = order.AppendUint64(data, uint64(size))
	}
	start := len(data)
	data = append(data, make([]byte, namesSize+len(files)*entrySize)...)
	// Appending to these two fills data in place.
	names := data[start:start]
	records := data[start+namesSize : start+namesSize]
	for name, e := range files {
		names = append(append(names, name...), 0)
		records = appendEntry(records, e)
	}
	for name := range tracked {
		names = append(append(names, name...), 0)
	}
	return data, nil
}

// decodeManifest reads a manifest of either format, and reports whether it is whole.
func decodeManifest(data []byte) (m Manifest, ok bool) {
	body := bytes.NewReader(data[min(len(data), len(manifestHeader)):])
	if gob.NewDecoder(body).Decode(&m) != nil {
		return m, false
	}
	if bytes.HasPrefix(data, []byte(gobHeader)) {
		return m, true
	}
	var sizes struct{ Files, Tracked, Names uint64 }
	if !bytes.HasPrefix(data, []byte(manifestHeader)) || binary.Read(body, order, &sizes) != nil {
		return m, false
	}
	rest := data[len(data)-body.Len():]
	if max(sizes.Files, sizes.Tracked, sizes.Names) > uint64(len(rest)) || sizes.Names+sizes.Files*entrySize != uint64(len(rest)) {
		return m, false
	}
	names, records := string(rest[:sizes.Names]), rest[sizes.Names:]
	m.Files = make(map[string]Entry, sizes.Files)
	m.Git.Tracked = make(map[string]bool, sizes.Tracked)
	for i := range sizes.Files + sizes.Tracked {
		var name string
		if name, names, ok = strings.Cut(names, "\x00"); !ok {
			return m, false
		}
		if i < sizes.Files {
			m.Files[name] = readEntry(records[i*entrySize:])
		} else {
			m.Git.Tracked[name] = true
		}
	}
	return m, names == ""
}

// appendEntry appends the entrySize bytes of an entry to b.
func appendEntry(b []byte, e Entry) []byte {
	var flags byte
	for i, set := range [...]bool{e.Ignored, e.Forced, e.InGit, e.Assumed} {
		if set {
			flags |= 1 << i
		}
	}
	b = order.AppendUint64(order.AppendUint32(append(b, flags), uint32(e.Base.Kind)), uint64(e.Base.Size))
	b = append(b, e.Base.Hash[:]...)
	for _, i := range [...]safefs.Info{e.Host, e.Room} {
		b = order.AppendUint32(order.AppendUint32(order.AppendUint32(b, uint32(i.Mode)), i.UID), i.GID)
		for _, n := range [...]uint64{uint64(i.Size), uint64(i.Mtime), uint64(i.Ctime), i.Inode} {
			b = order.AppendUint64(b, n)
		}
	}
	return b
}

// readEntry decodes what appendEntry has written.
func readEntry(b []byte) Entry {
	info := func(b []byte) safefs.Info {
		return safefs.Info{
			Mode:  fs.FileMode(order.Uint32(b)),
			UID:   order.Uint32(b[4:]),
			GID:   order.Uint32(b[8:]),
			Size:  int64(order.Uint64(b[12:])),
			Mtime: int64(order.Uint64(b[20:])),
			Ctime: int64(order.Uint64(b[28:])),
			Inode: order.Uint64(b[36:]),
		}
	}
	return Entry{
		Ignored: b[0]&1 != 0,
		Forced:  b[0]&2 != 0,
		InGit:   b[0]&4 != 0,
		Assumed: b[0]&8 != 0,
		Base: content.Digest{
			Kind: content.Kind(order.Uint32(b[1:])),
			Size: int64(order.Uint64(b[5:])),
			Hash: content.Hash(b[13:33]),
		},
		Host: info(b[33:]),
		Room: info(b[33+infoSize:]),
	}
}

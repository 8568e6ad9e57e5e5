package gitpush

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
)

// Limits on what is read of a pack. Git puts the commits first.
const (
	maxCommitBytes = 32 << 20 // all together
	maxCommits     = 100_000
	maxOtherBytes  = 512 << 20 // inflated and dropped
)

// Kinds of object in a pack.
const (
	commitObject = 1
	offsetDelta  = 6
	refDelta     = 7
)

var errPack = errors.New("the pack is damaged or over a limit")

// ReadHistory reads the commits of a pack until they show every one of the updates to be a fast-forward, or
// until the pack or a limit ends. Each commit is known by its hash, so what is left unread cannot make
// the result untrue. It may read ahead.
func ReadHistory(pack io.Reader, updates []Update) *History {
	p := &packReader{
		input: bufio.NewReader(pack), idSize: len(updates[0].New) / 2, history: &History{parents: map[ID][]ID{}},
		byOffset: map[int64][]byte{}, byID: map[ID][]byte{}, commitBytes: maxCommitBytes, otherBytes: maxOtherBytes,
	}
	count, err := readPackHeader(p)
	for looked := false; err == nil && count > 0 && len(p.byID) < maxCommits; count-- {
		var isCommit bool
		if isCommit, err = p.readObject(); !isCommit && !looked && len(p.byID) > 0 {
			if looked = true; p.history.shows(updates) {
				break
			}
		}
	}
	return p.history
}

func readPackHeader(r io.Reader) (objects uint32, err error) {
	var header [12]byte
	if _, err := io.ReadFull(r, header[:]); err != nil || string(header[:4]) != "PACK" {
		return 0, errPack
	}
	return binary.BigEndian.Uint32(header[8:]), nil
}

type packReader struct {
	input    *bufio.Reader
	offset   int64
	idSize   int
	inflater io.ReadCloser

	history                 *History
	byOffset                map[int64][]byte // commits, as the bases of deltas
	byID                    map[ID][]byte
	commitBytes, otherBytes uint64 // that are left
}

func (p *packReader) Read(b []byte) (int, error) {
	n, err := p.input.Read(b)
	p.offset += int64(n)
	return n, err
}

// ReadByte keeps zlib from reading past an object.
func (p *packReader) ReadByte() (byte, error) {
	p.offset++
	return p.input.ReadByte()
}

func (p *packReader) readObject() (isCommit bool, err error) {
	start := p.offset
	first, err := p.ReadByte()
	kind, size := first>>4&7, uint64(first&15)
	if err == nil && first&0x80 != 0 {
		var more uint64
		more, err = binary.ReadUvarint(p)
		size |= min(more, maxOtherBytes) << 4
	}
	if err != nil {
		return false, err
	}
	base, err := p.readBase(kind, start)
	if err != nil {
		return false, err
	}
	if kind != commitObject && base == nil {
		return false, p.inflate(io.Discard, size, &p.otherBytes)
	}
	var buffer bytes.Buffer
	if err := p.inflate(&buffer, size, &p.commitBytes); err != nil {
		return false, err
	}
	commit := buffer.Bytes()
	if base != nil {
		if commit, err = applyDelta(base, commit, &p.commitBytes); err != nil {
			return false, err
		}
	}
	hash := sha1.New()
	if p.idSize == sha256.Size {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "commit %d\x00%s", len(commit), commit)
	id := ID(hex.EncodeToString(hash.Sum(nil)))
	if _, again := p.byID[id]; again {
		return false, errPack
	}
	commit = bytes.Clone(commit) // without the buffer's spare room
	p.byOffset[start], p.byID[id], p.history.parents[id] = commit, commit, parents(commit, len(id))
	return true, nil
}

// readBase gives a delta's base if that is a commit of this pack.
func (p *packReader) readBase(kind byte, start int64) ([]byte, error) {
	switch kind {
	case refDelta:
		id := make([]byte, p.idSize)
		_, err := io.ReadFull(p, id)
		return p.byID[ID(hex.EncodeToString(id))], err
	case offsetDelta:
		for back := int64(-1); back < start; {
			b, err := p.ReadByte()
			if back = (back+1)<<7 | int64(b&0x7f); err != nil || b&0x80 == 0 {
				return p.byOffset[start-back], err
			}
		}
		return nil, errPack
	}
	return nil, nil
}

func spend(budget *uint64, size uint64) error {
	if size > *budget {
		return errPack
	}
	*budget -= size
	return nil
}

func (p *packReader) inflate(to io.Writer, size uint64, budget *uint64) (err error) {
	if err := spend(budget, size); err != nil {
		return err
	}
	if p.inflater == nil {
		p.inflater, err = zlib.NewReader(p)
	} else {
		err = p.inflater.(zlib.Resetter).Reset(p, nil)
	}
	if err != nil {
		return err
	}
	if n, err := io.Copy(to, io.LimitReader(p.inflater, int64(size)+1)); err != nil || n != int64(size) {
		return errPack
	}
	return nil
}

func applyDelta(base, delta []byte, budget *uint64) ([]byte, error) {
	in := bytes.NewBuffer(delta)
	baseSize, errBase := binary.ReadUvarint(in)
	size, errSize := binary.ReadUvarint(in)
	if errBase != nil || errSize != nil || baseSize != uint64(len(base)) || spend(budget, size) != nil {
		return nil, errPack
	}
	var out []byte
	for in.Len() > 0 && uint64(len(out)) <= size {
		op, _ := in.ReadByte()
		if op&0x80 == 0 {
			out = append(out, in.Next(int(op))...)
			continue
		}
		var fields uint64 // four bytes of offset and three of length, each there if its bit is set
		for bit := range 7 {
			if op&(1<<bit) != 0 {
				b, _ := in.ReadByte()
				fields |= uint64(b) << (8 * bit)
			}
		}
		from, length := fields&0xffffffff, fields>>32
		if length == 0 {
			length = 0x10000
		}
		if from+length > baseSize {
			return nil, errPack
		}
		out = append(out, base[from:from+length]...)
	}
	if uint64(len(out)) != size {
		return nil, errPack
	}
	return out, nil
}

// parents reads as git does: only the lines that directly follow the tree count.
func parents(commit []byte, idLength int) (ids []ID) {
	next := func(field string) (ID, bool) {
		end := len(field) + idLength
		if len(commit) <= end || !bytes.HasPrefix(commit, []byte(field)) || commit[end] != '\n' {
			return "", false
		}
		line := commit[len(field):end]
		commit = commit[end+1:]
		return parseID(string(line))
	}
	if _, ok := next("tree "); !ok {
		return nil
	}
	for id, ok := next("parent "); ok; id, ok = next("parent ") {
		ids = append(ids, id)
	}
	return ids
}

package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	stdhash "hash"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
)

const (
	MaxIndex = 256 << 20
	StatSize = 40 // bytes of each entry
)

// IndexStat gives an entry's stat as it would be for a file. The device, which git ignores, and the mode stay the entry's.
func IndexStat(old []byte, i safefs.Info) (stat [StatSize]byte) {
	const kept = -1
	copy(stat[:], old)
	for field, n := range [...]int64{i.Ctime / 1e9, i.Ctime % 1e9, i.Mtime / 1e9, i.Mtime % 1e9, kept, int64(uint32(i.Inode)), kept, int64(i.UID), int64(i.GID), i.Size} {
		if n != kept {
			binary.BigEndian.PutUint32(stat[4*field:], uint32(n))
		}
	}
	return stat
}

func SameStat(stat []byte, i safefs.Info) bool { return IndexStat(stat, i) == [StatSize]byte(stat) }

func NewHash(size int) stdhash.Hash {
	if size == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}

// IndexEntries reads a git index of version 2, 3 or 4, up to the first thing that is wrong with it.
// Each entry's stat is followed by its hash.
func IndexEntries(data []byte, hashSize int, yield func(path, stat []byte)) {
	const headerSize, extendedFlag = 12, 0x4000
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	data = data[headerSize:]
	var path []byte
	// Version 4 can repeat a long prefix for a few bytes a time, so what is yielded has a limit too.
	for total := 0; count > 0 && total < MaxIndex && len(data) >= StatSize+hashSize+4; count-- {
		at, kept := StatSize+hashSize+2, 0
		if binary.BigEndian.Uint16(data[at-2:])&extendedFlag != 0 {
			at += 2
		}
		if version == 4 { // how much of the last path to drop, in git's own varint
			dropped := -1
			for more := true; more; at++ {
				if at >= len(data) || dropped > relpath.MaxPath {
					return
				}
				dropped, more = (dropped+1)<<7|int(data[at]&0x7f), data[at]&0x80 != 0
			}
			kept = len(path) - dropped
		}
		length := bytes.IndexByte(data[at:], 0)
		if length < 0 || kept < 0 || kept+length > 2*relpath.MaxPath {
			return
		}
		path = append(path[:kept], data[at:at+length]...)
		yield(path, data[:StatSize+hashSize])
		total += len(path)
		if at += length + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		data = data[min(at, len(data)):]
	}
}

// UnmergedEntry stands for the stages of a path that has a conflict.
const UnmergedEntry = "unmerged"

type indexFlags struct{ Unmerged, AssumeUnchanged, SkipWorkTree bool }

// IndexFlags reads the flags after an entry that indexEntries has given, which has seen them to be there.
func IndexFlags(entry []byte) indexFlags {
	const assumeUnchanged, extended, stage, skipWorkTree = 0x8000_0000, 0x4000_0000, 0x3000_0000, 0x4000
	flags := binary.BigEndian.Uint32(entry[len(entry) : len(entry)+4])
	return indexFlags{flags&stage != 0, flags&assumeUnchanged != 0, flags&extended != 0 && flags&skipWorkTree != 0}
}

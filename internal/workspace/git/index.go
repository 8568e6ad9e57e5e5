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

// Sizes in a git index.
const (
	MaxIndex = 256 << 20 // bytes of an index that are read
	StatSize = 40        // bytes of the stat data with which each entry begins
)

// IndexStat gives an entry's stat as it would be for a file. The device, which git ignores, and the mode stay the entry's.
func IndexStat(old []byte, i safefs.Info) (stat [StatSize]byte) {
	const kept = -1
	copy(stat[:], old)
	fields := [...]int64{
		i.Ctime / 1e9, i.Ctime % 1e9, i.Mtime / 1e9, i.Mtime % 1e9,
		kept, int64(uint32(i.Inode)), kept, int64(i.UID), int64(i.GID), i.Size,
	}
	for field, n := range fields {
		if n != kept {
			binary.BigEndian.PutUint32(stat[4*field:], uint32(n))
		}
	}
	return stat
}

// SameStat reports whether the stat data of an index entry describes the file i.
func SameStat(stat []byte, i safefs.Info) bool { return IndexStat(stat, i) == [StatSize]byte(stat) }

// NewHash returns the hash function of a repository whose object names have size bytes.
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
		at := StatSize + hashSize + 2 // past the flags
		kept := 0                     // bytes that this path shares with the last
		if binary.BigEndian.Uint16(data[at-2:])&extendedFlag != 0 {
			at += 2
		}
		if version == 4 { // how much of the last path to drop, in git's own varint
			dropped := -1
			for more := true; more; at++ {
				if at >= len(data) || dropped > relpath.MaxPath {
					return
				}
				dropped = (dropped+1)<<7 | int(data[at]&0x7f)
				more = data[at]&0x80 != 0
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
		at += length + 1
		if version != 4 { // entries are padded to eight bytes
			at = (at + 7) &^ 7
		}
		data = data[min(at, len(data)):]
	}
}

// UnmergedEntry stands for the stages of a path that has a conflict.
const UnmergedEntry = "unmerged"

// EntryFlags are the flags of one index entry.
type EntryFlags struct{ Unmerged, AssumeUnchanged, SkipWorkTree bool }

// IndexFlags reads the flags that follow an entry. The entry must be a slice that IndexEntries has yielded, since the flags lie
// beyond its length.
func IndexFlags(entry []byte) EntryFlags {
	const assumeUnchanged, extended, stage, skipWorkTree = 0x8000_0000, 0x4000_0000, 0x3000_0000, 0x4000
	flags := binary.BigEndian.Uint32(entry[len(entry) : len(entry)+4])
	return EntryFlags{
		Unmerged:        flags&stage != 0,
		AssumeUnchanged: flags&assumeUnchanged != 0,
		SkipWorkTree:    flags&extended != 0 && flags&skipWorkTree != 0,
	}
}

package workspace

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	stdhash "hash"
	"io/fs"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

const (
	maxIndex = 256 << 20
	statSize = 40 // bytes of each entry
)

// roomTracked lists the paths in the room's git indexes that the manifest does not watch. Git tracks a
// file that was added by force or moved, whatever the ignore rules say, and then it is work.
func (w *Workspace) roomTracked() map[string]bool {
	return w.roomIndexed(func(name string) bool { return !w.Files[name].watched() })
}

func (w *Workspace) roomIndexed(wanted func(name string) bool) map[string]bool {
	tracked := map[string]bool{}
	budget := int64(maxIndex)
	for _, r := range w.repos() {
		entries, _ := w.tree.Glance(w.gitOf(r))
		for _, e := range entries {
			if e.Name != "index" && !strings.HasPrefix(e.Name, "sharedindex.") {
				continue
			}
			data, _ := w.tree.ReadFile(w.gitOf(r)+"/"+e.Name, budget) // with no index, the ignore rules decide alone
			budget -= int64(len(data))
			indexEntries(data, r.hashSize(), func(path, _ []byte) {
				if name := r.at + string(path); wanted(name) && fs.ValidPath(strings.ToValidUTF8(name, "_")) {
					tracked[name] = true
				}
			})
		}
	}
	return tracked
}

// indexStat gives an entry's stat as it would be for a file. The device, which git ignores, and the mode stay the entry's.
func indexStat(old []byte, i safefs.Info) (stat [statSize]byte) {
	const kept = -1
	copy(stat[:], old)
	for field, n := range [...]int64{i.Ctime / 1e9, i.Ctime % 1e9, i.Mtime / 1e9, i.Mtime % 1e9, kept, int64(uint32(i.Inode)), kept, int64(i.UID), int64(i.GID), i.Size} {
		if n != kept {
			binary.BigEndian.PutUint32(stat[4*field:], uint32(n))
		}
	}
	return stat
}

func sameStat(stat []byte, i safefs.Info) bool { return indexStat(stat, i) == [statSize]byte(stat) }

func newHash(size int) stdhash.Hash {
	if size == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}

// indexEntries reads a git index of version 2, 3 or 4, up to the first thing that is wrong with it.
// Each entry's stat is followed by its hash.
func indexEntries(data []byte, hashSize int, yield func(path, stat []byte)) {
	const headerSize, extendedFlag = 12, 0x4000
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	data = data[headerSize:]
	var path []byte
	// Version 4 can repeat a long prefix for a few bytes a time, so what is yielded has a limit too.
	for total := 0; count > 0 && total < maxIndex && len(data) >= statSize+hashSize+4; count-- {
		at, kept := statSize+hashSize+2, 0
		if binary.BigEndian.Uint16(data[at-2:])&extendedFlag != 0 {
			at += 2
		}
		if version == 4 { // how much of the last path to drop, in git's own varint
			dropped := -1
			for more := true; more; at++ {
				if at >= len(data) || dropped > maxPath {
					return
				}
				dropped, more = (dropped+1)<<7|int(data[at]&0x7f), data[at]&0x80 != 0
			}
			kept = len(path) - dropped
		}
		length := bytes.IndexByte(data[at:], 0)
		if length < 0 || kept < 0 || kept+length > 2*maxPath {
			return
		}
		path = append(path[:kept], data[at:at+length]...)
		yield(path, data[:statSize+hashSize])
		total += len(path)
		if at += length + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		data = data[min(at, len(data)):]
	}
}

// unmergedEntry stands for the stages of a path that has a conflict.
const unmergedEntry = "unmerged"

// indexByPath gives the entries of an index, each as "MODE ID". It gives nil for a split or sparse one, which lists only some.
func (r repo) indexByPath(index []byte) map[string]string {
	const modeAt = 24
	entries, whole := map[string]string{}, true
	indexEntries(index, r.hashSize(), func(path, stat []byte) {
		mode := binary.BigEndian.Uint32(stat[modeAt:])
		entry := fmt.Sprintf("%o %x", mode, stat[statSize:])
		if _, again := entries[string(path)]; again || !kind(mode).isFile() && !strings.HasPrefix(entry, gitlink+" ") {
			entry = unmergedEntry
		}
		entries[string(path)] = entry
		whole = whole && len(path) > 0 && kind(mode) != folder
	})
	if !whole || bytes.Contains(index, []byte("\x00link\x00\x00")) {
		return nil
	}
	return entries
}

type indexFlags struct{ unmerged, assumeUnchanged, skipWorkTree bool }

// flagsOf reads the flags after an entry that indexEntries has given, which has seen them to be there.
func flagsOf(entry []byte) indexFlags {
	const assumeUnchanged, extended, stage, skipWorkTree = 0x8000_0000, 0x4000_0000, 0x3000_0000, 0x4000
	flags := binary.BigEndian.Uint32(entry[len(entry) : len(entry)+4])
	return indexFlags{flags&stage != 0, flags&assumeUnchanged != 0, flags&extended != 0 && flags&skipWorkTree != 0}
}

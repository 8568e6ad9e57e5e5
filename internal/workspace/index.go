package workspace

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"strings"
)

const maxIndex = 256 << 20

// roomTracked lists the paths in the room's git index that the manifest does not watch. Git tracks a
// file that was added by force or moved, whatever the ignore rules say, and then it is work.
func (w *Workspace) roomTracked() map[string]bool {
	tracked := map[string]bool{}
	dir, err := w.tree.Sub(".git")
	if err != nil {
		return tracked
	}
	defer dir.Close()
	names, _ := dir.Names()
	budget := int64(maxIndex)
	for _, name := range names {
		if name != "index" && !strings.HasPrefix(name, "sharedindex.") {
			continue
		}
		data, _ := dir.ReadFile(name, budget) // with no index, the ignore rules decide alone
		budget -= int64(len(data))
		indexPaths(data, max(w.Git.HashSize, 20), func(path []byte) {
			if !w.Files[string(path)].watched() && fs.ValidPath(strings.ToValidUTF8(string(path), "_")) {
				tracked[string(path)] = true
			}
		})
	}
	return tracked
}

// indexPaths reads the paths in a git index of version 2, 3 or 4, up to the first thing that is wrong with it.
func indexPaths(data []byte, hashSize int, yield func(path []byte)) {
	const headerSize, statSize, extendedFlag = 12, 40, 0x4000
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
		yield(path)
		total += len(path)
		if at += length + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		data = data[min(at, len(data)):]
	}
}

package reachable

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"sort"
	"strings"

	"golang.org/x/sys/unix"
)

const sha256Size = 32

// The layout of a pack's index, in version 2: see gitformat-pack(5).
const (
	indexMagic = "\xfftOc\x00\x00\x00\x02"
	namesStart = len(indexMagic) + 256*4 // the last of those numbers is the count of objects
	packHeader = 12                      // bytes, which end in that count too
)

var errBadIndex = errors.New("it is no index of that pack")

// A packIndex is the sorted names of the objects in a pack.
type packIndex struct {
	data     []byte
	count    int
	hashSize int
}

// openIndex maps an index into memory, having checked that it covers the whole of the pack beside it.
func openIndex(name string, hashSize int) (*packIndex, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	index, err := parseIndex(data, hashSize)
	if err == nil {
		err = index.checkPack(strings.TrimSuffix(name, ".idx") + ".pack")
	}
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(data))
	}
	return index, nil
}

func parseIndex(data []byte, hashSize int) (*packIndex, error) {
	if len(data) < namesStart || !bytes.HasPrefix(data, []byte(indexMagic)) {
		return nil, errBadIndex
	}
	count := int64(binary.BigEndian.Uint32(data[namesStart-4:]))
	// Each object has a name, a checksum, an offset and perhaps a long offset. Two hashes end the file.
	least := int64(namesStart) + count*int64(hashSize+8) + int64(2*hashSize)
	if size := int64(len(data)); size < least || size > least+8*count {
		return nil, errBadIndex
	}
	return &packIndex{data, int(count), hashSize}, nil
}

// checkPack compares a pack's count of objects and its hash with those in the index.
func (x *packIndex) checkPack(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header, hash := make([]byte, packHeader), make([]byte, x.hashSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return err
	}
	if _, err := file.ReadAt(hash, info.Size()-int64(x.hashSize)); err != nil {
		return err
	}
	if int(binary.BigEndian.Uint32(header[packHeader-4:])) != x.count || !bytes.HasPrefix(x.data[len(x.data)-2*x.hashSize:], hash) {
		return errBadIndex
	}
	return nil
}

func (x *packIndex) close() {
	if x != nil {
		_ = unix.Munmap(x.data) // it fails only for what is not mapped
	}
}

func (x *packIndex) name(i int) []byte {
	return x.data[namesStart+i*x.hashSize:][:x.hashSize]
}

func (x *packIndex) contains(name []byte) bool {
	_, found := sort.Find(x.count, func(i int) int { return bytes.Compare(name, x.name(i)) })
	return found
}

// all reports whether test holds for each object. It is given the name in hexadecimal, and must not keep that.
func (x *packIndex) all(test func(id []byte) bool) bool {
	id := make([]byte, 2*x.hashSize)
	for i := range x.count {
		if hex.Encode(id, x.name(i)); !test(id) {
			return false
		}
	}
	return true
}

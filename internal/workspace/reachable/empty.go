package reachable

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// Empty replaces a view's objects, whose hashes have one of some sizes, by a list of their names. The next Add for each
// repository puts its objects back.
func (v View) Empty(hashSizes []int) error {
	shelved, err := v.readEmptied()
	if err != nil || !exists(v.objects()) {
		return err
	}
	loose, _ := fs.Glob(os.DirFS(v.objects()), "??/*") // the pattern is well formed
	for _, name := range loose {
		shelved = append(shelved, strings.Replace(name, "/", "", 1))
	}
	for _, name := range namesIn(v.objects(), ".idx") {
		for _, hashSize := range hashSizes {
			if index, err := openIndex(filepath.Join(v.objects(), name), hashSize); err == nil {
				index.all(func(id []byte) bool {
					shelved = append(shelved, string(id))
					return true
				})
				index.close()
			}
		}
	}
	if err := errors.Join(v.writeEmptied(shelved), v.Distrust()); err != nil {
		return err
	}
	return os.RemoveAll(v.objects())
}

// refill puts back the repository's objects. Those that the source no longer has are lost.
func (f *filler) refill(ctx context.Context) error {
	shelved, err := f.readEmptied()
	if err != nil || len(shelved) == 0 {
		return err
	}
	if err := f.addSingly(ctx, shelved); err != nil {
		return err
	}
	var others []string
	for _, id := range shelved {
		if !f.isObjectName(id) {
			others = append(others, id)
		}
	}
	return f.writeEmptied(others)
}

func (v View) readEmptied() ([]string, error) {
	data, err := os.ReadFile(filepath.Join(v.Dir, emptiedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(data)), err
}

// writeEmptied flushes the list, which unlike the record cannot be worked out again.
func (v View) writeEmptied(ids []string) error {
	dir, err := safefs.Open(v.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if len(ids) == 0 {
		return dir.RemoveAll(emptiedFile)
	}
	return dir.WriteFile(emptiedFile, []byte(strings.Join(sortedSet(ids), "\n")))
}

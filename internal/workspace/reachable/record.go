package reachable

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/statefile"
)

// A record says which history a view has. It only saves work: without one, a view's history is walked again. So it is
// not flushed, and one that cannot be read counts as empty.
type record struct {
	Histories map[string]*history // by the repository's name
	Pointers  []string            // the LFS files of objects that are in no layer

	stored []byte
}

// A history is a list of layers. Any first few of them hold all that their tips lead to, and nothing else.
type history struct {
	// Conditions is a digest of what else decides where a walk leads, such as where a shallow clone ends.
	Conditions string
	Layers     []layer
}

// A layer is what some commits and tags have added to the layers before it.
type layer struct {
	Tips     []string
	Files    []string // loose objects, and the indexes of packs, by their paths in a folder of objects
	Pointers []string // the LFS files that its blobs point at
}

func readRecord(dir string) record {
	data, _ := os.ReadFile(filepath.Join(dir, recordFile))
	r := record{stored: data}
	if json.Unmarshal(data, &r) != nil {
		return record{}
	}
	return r
}

func (r *record) write(dir string) error {
	data, err := json.Marshal(r)
	if err != nil || bytes.Equal(data, r.stored) {
		return err
	}
	return statefile.WriteCache(filepath.Join(dir, recordFile), data, 0o600)
}

// historyOf gives a repository's history, which starts afresh if it was walked under other conditions.
func (r *record) historyOf(name, conditions string) *history {
	if r.Histories == nil {
		r.Histories = map[string]*history{}
	}
	if h := r.Histories[name]; h == nil || h.Conditions != conditions {
		r.Histories[name] = &history{Conditions: conditions}
	}
	return r.Histories[name]
}

// merged gives some layers as one.
func merged(layers []layer) (all layer) {
	for _, l := range layers {
		all.Tips = append(all.Tips, l.Tips...)
		all.Files = append(all.Files, l.Files...)
		all.Pointers = append(all.Pointers, l.Pointers...)
	}
	return all
}

func without(items []string, others map[string]bool) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return others[item] })
}

func digest(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}

// Distrust makes a view forget which history it has, for when some of its files were lost. The next Add walks all of it.
func (v View) Distrust() error { return os.RemoveAll(filepath.Join(v.Dir, recordFile)) }

package workspace

import (
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
)

// Quick fills every field, so one that is added to an entry and not to its record fails here.
func TestTheManifestKeepsEveryField(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	want := store.Manifest{Files: map[string]store.Entry{}, Git: store.GitState{Head: "h", Tracked: map[string]bool{"a": true, "\xff\n": true}}, From: "f"}
	for _, name := range []string{"a", "b/c", "\xff\n"} {
		value, _ := quick.Value(reflect.TypeFor[store.Entry](), random)
		want.Files[name] = value.Interface().(store.Entry)
	}
	data, err := store.EncodeManifest(want)
	got, ok := store.DecodeManifest(data)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || !ok || diff != "" {
		t.Fatalf("%v, %v (-want +got):\n%s", err, ok, diff)
	}
	for size := range data {
		if _, ok := store.DecodeManifest(data[:size]); ok {
			t.Fatalf("the first %d of %d bytes passed for a manifest", size, len(data))
		}
	}
}

func FuzzManifest(f *testing.F) {
	data, _ := store.EncodeManifest(store.Manifest{Files: map[string]store.Entry{"a": deps.BulkEntry}, Git: store.GitState{Tracked: map[string]bool{"a": true}}})
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, ok := store.DecodeManifest(data); ok && len(m.Files) > len(data) {
			t.Errorf("%d entries from %d bytes", len(m.Files), len(data))
		}
	})
}

func FuzzParseRaw(f *testing.F) {
	f.Add("\n:000000 100644 0 1 A\x00: a b c d e\x00")
	f.Fuzz(func(t *testing.T, out string) {
		const first = ":100644 000000 1 0 D\x00"
		if got := git.ParseRaw(first + ": a b c d\x00" + out); got[0] != (git.TreeChange{Path: ": a b c d", Old: "100644 1", New: ""}) {
			t.Errorf("got %q", got)
		}
	})
}

package store

import (
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/agent-room/room/internal/workspace/content"
)

// Quick fills every field, so one that is added to an entry and not to its record fails here.
func TestTheManifestKeepsEveryField(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	want := Manifest{Files: map[string]Entry{}, Git: GitState{Head: "h", Tracked: map[string]bool{"a": true, "\xff\n": true}}, From: "f"}
	for _, name := range []string{"a", "b/c", "\xff\n"} {
		value, _ := quick.Value(reflect.TypeFor[Entry](), random)
		want.Files[name] = value.Interface().(Entry)
	}
	data, err := encodeManifest(want)
	got, ok := decodeManifest(data)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || !ok || diff != "" {
		t.Fatalf("%v, %v (-want +got):\n%s", err, ok, diff)
	}
	for size := range data {
		if _, ok := decodeManifest(data[:size]); ok {
			t.Fatalf("the first %d of %d bytes passed for a manifest", size, len(data))
		}
	}
}

func FuzzManifest(f *testing.F) {
	data, _ := encodeManifest(Manifest{Files: map[string]Entry{"a": Entry{Base: content.Digest{Kind: content.Folder}, Ignored: true}}, Git: GitState{Tracked: map[string]bool{"a": true}}})
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, ok := decodeManifest(data); ok && len(m.Files) > len(data) {
			t.Errorf("%d entries from %d bytes", len(m.Files), len(data))
		}
	})
}

package workspace

import (
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Quick fills every field, so one that is added to an entry and not to its record fails here.
func TestTheManifestKeepsEveryField(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	want := manifest{Files: map[string]entry{}, Git: gitState{Head: "h", Tracked: map[string]bool{"a": true, "\xff\n": true}}, From: "f"}
	for _, name := range []string{"a", "b/c", "\xff\n"} {
		value, _ := quick.Value(reflect.TypeFor[entry](), random)
		want.Files[name] = value.Interface().(entry)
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
	data, _ := encodeManifest(manifest{Files: map[string]entry{"a": bulkEntry}, Git: gitState{Tracked: map[string]bool{"a": true}}})
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, ok := decodeManifest(data); ok && len(m.Files) > len(data) {
			t.Errorf("%d entries from %d bytes", len(m.Files), len(data))
		}
	})
}

func FuzzParseRaw(f *testing.F) {
	f.Add("\n:000000 100644 0 1 A\x00: a b c d e\x00")
	f.Fuzz(func(t *testing.T, out string) {
		const first = ":100644 000000 1 0 D\x00"
		if got := parseRaw(first + ": a b c d\x00" + out); got[0] != (treeChange{": a b c d", "100644 1", ""}) {
			t.Errorf("got %q", got)
		}
	})
}

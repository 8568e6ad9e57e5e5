package transfer

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/wire"
)

func stream(entries ...entry) []byte {
	var b bytes.Buffer
	for _, e := range entries {
		_ = wire.Send(&b, e)
	}
	return b.Bytes()
}

func named(name string, mode fs.FileMode) entry { return entry{Name: []byte(name), Mode: mode} }

var (
	top = named(".", fs.ModeDir)
	end = entry{End: true}
)

// unpack unpacks data at "target" in a new folder, and fails the test if that writes anything else.
func unpack(t *testing.T, data []byte) (placed bool, _ error) {
	t.Helper()
	dir := t.TempDir()
	opened, err := safefs.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	err = Unpack(t.Context(), bytes.NewReader(data), Tree{Top: opened}, Destination{Name: "target"})
	left, _ := os.ReadDir(dir)
	if len(left) > 1 || len(left) == 1 && left[0].Name() != "target" {
		t.Errorf("%s holds %v", filepath.Base(dir), left)
	}
	return len(left) == 1, err
}

func TestAStreamThatLiesChangesNothing(t *testing.T) {
	if placed, err := unpack(t, stream(top, named("a", fs.ModeDir), named("a/b", 0), end)); !placed {
		t.Fatalf("an honest stream: %v", err)
	}
	link := entry{Name: []byte("l"), Mode: fs.ModeSymlink, Target: []byte("..")}
	for _, c := range []struct {
		name    string
		entries []entry
		want    error
	}{
		{"a parent", []entry{top, named("..", fs.ModeDir), end}, errMalformed},
		{"above the top", []entry{top, named("../x", 0), end}, errMalformed},
		{"an absolute name", []entry{top, named("/x", 0), end}, errMalformed},
		{"no name", []entry{top, named("", 0), end}, errMalformed},
		{"through a link", []entry{top, link, named("l/x", 0), end}, errMalformed},
		{"a name twice", []entry{top, link, named("l", fs.ModeDir), end}, errMalformed},
		{"another top", []entry{named("x", 0), end}, errMalformed},
		{"a link for a top", []entry{named(".", fs.ModeSymlink), end}, errMalformed},
		{"below a file", []entry{named(".", 0), named("x", 0), end}, errMalformed},
		{"a negative size", []entry{top, {Name: []byte("x"), Size: -1}, end}, errMalformed},
		{"no end", []entry{top, named("x", 0)}, errCutOff},
		{"short content", []entry{top, {Name: []byte("x"), Size: 1000}, end}, errCutOff},
	} {
		if placed, err := unpack(t, stream(c.entries...)); placed || !errors.Is(err, c.want) {
			t.Errorf("%s: placed is %v, with %v", c.name, placed, err)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(stream(top, named("a", fs.ModeDir), named("a/b", 0o644), end))
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = unpack(t, data) })
}

package update

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-room/room/internal/safefs"
)

var before = map[string]string{"edited": "old", "gone/file": "old", "becomes a folder": "old"}

// folder makes one with the files of before.
func folder(t testing.TB) (string, *safefs.Dir) {
	root := t.TempDir()
	dir, err := safefs.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dir.Close)
	for name, content := range before {
		if err := dir.WriteFile(name, []byte(content)); err != nil {
			t.Fatal(err)
		}
	}
	return root, dir
}

func contents(root string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(path); d.Type().IsRegular() && err == nil {
			files[path[len(root)+1:]] = string(data)
		} else if target, err := os.Readlink(path); err == nil {
			files[path[len(root)+1:]] = "-> " + target
		}
		return nil
	})
	return files
}

func stream(t testing.TB, dir *safefs.Dir) []byte {
	edited, link := File("edited", "new"), File("odd\xff\nname", "edited")
	edited.Was = []string{Hash(dir, "edited")}
	link.Mode = fs.ModeSymlink
	var out bytes.Buffer
	if err := Send(&out, []Edit{
		{Action: Lock, Path: "lock"}, {Action: Check, Path: "missing", Was: []string{Absent}},
		{Action: Remove, Path: "gone/file"}, {Action: Remove, Path: "becomes a folder"},
		File("becomes a folder/file", "new"), edited, link,
	}); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestAnUpdateArrivesWhole(t *testing.T) {
	root, dir := folder(t)
	if err := Receive(dir, bytes.NewReader(stream(t, dir))); err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"edited": "new", "becomes a folder/file": "new", "odd\xff\nname": "-> edited"}
	if diff := cmp.Diff(want, contents(root)); diff != "" {
		t.Error(diff)
	}
	if _, err := dir.Stat("gone"); err == nil {
		t.Error("an emptied folder has stayed")
	}
}

func TestAFileThatHasChangedMeanwhileStopsAllOfAnUpdate(t *testing.T) {
	for _, name := range []string{"edited", "missing"} {
		root, dir := folder(t)
		update := stream(t, dir)
		if err := dir.WriteFile(name, []byte("meanwhile")); err != nil {
			t.Fatal(err)
		}
		want := contents(root)
		if err := Receive(dir, bytes.NewReader(update)); !errors.Is(err, ErrChanged) {
			t.Errorf("%s: got %v", name, err)
		}
		if diff := cmp.Diff(want, contents(root)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAStreamThatIsCutShortChangesNothing(t *testing.T) {
	const trailer = 3 * 512 // the last header, and the two blocks that end an archive
	root, dir := folder(t)
	update := stream(t, dir)
	for size := 0; size <= len(update)-trailer; size += 256 {
		if Receive(dir, bytes.NewReader(update[:size])) == nil {
			t.Fatalf("%d of %d bytes were taken", size, len(update))
		}
		if diff := cmp.Diff(before, contents(root)); diff != "" {
			t.Fatal(diff)
		}
	}
}

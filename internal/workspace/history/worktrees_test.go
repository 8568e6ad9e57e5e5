package history

import (
	"path"
	"path/filepath"
	"testing"

	"github.com/agent-room/room/internal/workspace/store"
)

func FuzzAWorkTreesPathNamesOnlyWhatIsInsideAPlace(f *testing.F) {
	places := []store.Place{{Path: "/src/p", Folder: store.TreeDir}, {Path: "/src", Folder: "beside"}}
	for _, pointer := range []string{"/src/fix/.git", "/src/p/.git", "/src/.git", "/src/p/../../etc/.git", "/src//p/./x/.git", "/srcs/x/.git"} {
		f.Add(pointer)
	}
	f.Fuzz(func(t *testing.T, pointer string) {
		dir := path.Dir(pointer)
		place, name := placeOf(dir, places)
		if place.Folder != "" && (!filepath.IsLocal(name) || name == "." || dir == "/src/p" || path.Join(place.Path, name) != dir) {
			t.Errorf("%q is %q in %+v", pointer, name, place)
		}
	})
}

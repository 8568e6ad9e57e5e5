package hostpath

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// inherited passes the distrusted folders on to a room that this program starts, as doctor and verify do.
const inherited = "ROOM_DISTRUSTED"

// Like PATH, the folders that are not to be trusted belong to the whole process, so that no caller can be without them.
var distrusted = struct {
	sync.Mutex
	folders []string
	unsafe  map[string]bool // a room cannot change what has been found safe, and under WSL each look may be slow
}{folders: decode(os.Getenv(inherited))}

func encode(folders []string) string { return url.Values{"f": folders}.Encode() }

func decode(text string) []string {
	values, _ := url.ParseQuery(text) // which gives all that is sound
	return values["f"]
}

// Distrust notes folders that a room can write, or once could.
func Distrust(folders ...string) {
	distrusted.Lock()
	defer distrusted.Unlock()
	for _, folder := range folders {
		if folder != "" && !slices.Contains(distrusted.folders, folder) {
			distrusted.folders, distrusted.unsafe = append(distrusted.folders, folder), nil
		}
	}
}

// Distrusted lists them.
func Distrusted() []string {
	distrusted.Lock()
	defer distrusted.Unlock()
	return slices.Clone(distrusted.folders)
}

func isUnsafe(path string) bool {
	distrusted.Lock()
	defer distrusted.Unlock()
	if distrusted.unsafe == nil {
		distrusted.unsafe = map[string]bool{}
	}
	unsafe, known := distrusted.unsafe[path]
	if !known {
		unsafe = !filepath.IsAbs(path) || Changeable(distrusted.folders, path) || WithinAny(Destination(path), distrusted.folders)
		distrusted.unsafe[path] = unsafe
	}
	return unsafe
}

package toolchain

import (
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// knownCaches are the folders of a home in which tools keep downloads without marking them with a CACHEDIR.TAG.
var knownCaches = []string{
	".cache", "Library/Caches", ".npm/_cacache", ".npm/_npx", ".yarn/berry/cache", ".local/share/pnpm/store", "Library/pnpm/store",
	".bun/install/cache", "go/pkg/mod", ".cargo/registry", ".cargo/git", ".gradle/caches", ".gradle/wrapper/dists", ".nuget/packages",
}

// DropCaches deletes the caches in a room's home folder: the known ones, and the folders for which isTagged is true.
// What it cannot delete only takes space.
func DropCaches(home *safefs.Dir, isTagged func(dir safefs.Reader, name string) bool) {
	for folders := []string{"."}; len(folders) > 0; folders = folders[1:] {
		entries, _ := home.Glance(folders[0])
		for _, e := range entries {
			switch name := path.Join(folders[0], e.Name); {
			case !e.Mode.IsDir():
			case slices.Contains(knownCaches, name) || isTagged(home, name):
				_ = home.RemoveAll(name)
			default:
				folders = append(folders, name)
			}
		}
	}
}

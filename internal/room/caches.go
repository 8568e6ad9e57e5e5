package room

import (
	"bytes"
	"path"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// knownCaches are the folders of a home in which tools keep downloads without marking them with a CACHEDIR.TAG.
var knownCaches = []string{
	".cache", "Library/Caches", ".npm/_cacache", ".npm/_npx", ".yarn/berry/cache", ".local/share/pnpm/store", "Library/pnpm/store",
	".bun/install/cache", "go/pkg/mod", ".cargo/registry", ".cargo/git", ".gradle/caches", ".gradle/wrapper/dists", ".nuget/packages",
}

// dropCaches deletes the caches in a room's home folder. What it cannot delete only takes space.
func dropCaches(home *safefs.Dir) {
	for folders := []string{"."}; len(folders) > 0; folders = folders[1:] {
		entries, _ := home.Glance(folders[0])
		for _, e := range entries {
			switch name := path.Join(folders[0], e.Name); {
			case !e.Mode.IsDir():
			case slices.Contains(knownCaches, name) || isTaggedCache(home, name):
				_ = home.RemoveAll(name)
			default:
				folders = append(folders, name)
			}
		}
	}
}

// isTaggedCache follows https://bford.info/cachedir/. Python's environments have the tag too, and nothing makes them again.
func isTaggedCache(home *safefs.Dir, folder string) bool {
	tag, _ := home.ReadFile(folder+"/CACHEDIR.TAG", 4096)
	if !bytes.HasPrefix(tag, []byte("Signature: 8a477f597d28d172789f06886806bc55")) {
		return false
	}
	_, err := home.Stat(folder + "/pyvenv.cfg")
	return err != nil
}

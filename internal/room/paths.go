package room

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace"
)

// hostpath.MaxLinks is as many as Linux follows in one path.
// destination is hostpath.Real that also follows links to what does not exist yet, since a room could make that.
func destination(path string) string {
	for range hostpath.MaxLinks {
		path = hostpath.Real(path)
		link, target := path, ""
		for ; link != "/"; link = filepath.Dir(link) {
			if target, _ = os.Readlink(link); target != "" {
				break
			}
		}
		if target == "" {
			break
		} else if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link), target)
		}
		path = filepath.Join(target, path[len(link):])
	}
	return path
}

func inSystem(path string) bool {
	return slices.ContainsFunc(boundary.System(), func(dir string) bool { return workspace.Within(path, dir) })
}

// overlap reports whether either path is in the other.
func overlap(a, b string) bool { return workspace.Within(a, b) || workspace.Within(b, a) }

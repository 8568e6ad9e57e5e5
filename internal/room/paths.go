package room

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/workspace"
)

// maxLinks is as many as Linux follows in one path.
const maxLinks = 40

// realPath resolves the links in as much of an absolute path as exists.
func realPath(path string) string {
	if resolved, err := posix.RealPath(path); err == nil {
		return resolved
	}
	path = filepath.Clean(path)
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

// destination is realPath that also follows links to what does not exist yet, since a room could make that.
func destination(path string) string {
	for range maxLinks {
		path = realPath(path)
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

// firstLinkIn names a link on the way to path that lies in one of the folders, or gives "".
func firstLinkIn(folders []string, path string, depth int) string {
	for ; path != "/" && depth < maxLinks; path = filepath.Dir(path) {
		target, err := os.Readlink(path)
		if err != nil {
			continue
		}
		parent := realPath(filepath.Dir(path))
		if slices.ContainsFunc(folders, func(folder string) bool { return workspace.Within(parent, folder) }) {
			return path
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		if link := firstLinkIn(folders, filepath.Clean(target), depth+1); link != "" {
			return link
		}
	}
	return ""
}

func inSystem(path string) bool {
	return slices.ContainsFunc(boundary.System(), func(dir string) bool { return workspace.Within(path, dir) })
}

// overlap reports whether either path is in the other.
func overlap(a, b string) bool { return workspace.Within(a, b) || workspace.Within(b, a) }

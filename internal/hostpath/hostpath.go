// Package hostpath compares the host's paths, tells which of them a room could have chosen, and runs programs from none of those.
//
// Every program that room looks up on the host is found through a Writable, the set of folders that a room can write.
package hostpath

import (
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/posix"
)

// maxLinks is as many as Linux follows in one path.
const maxLinks = 40

// Real resolves the links in as much of an absolute path as exists.
func Real(path string) string {
	if resolved, err := posix.RealPath(path); err == nil {
		return resolved
	}
	path = filepath.Clean(path)
	return filepath.Join(Real(filepath.Dir(path)), filepath.Base(path))
}

// Destination is Real that also follows links to what does not exist yet, since a room could make that.
func Destination(path string) string {
	for range maxLinks {
		path = Real(path)
		link := path
		target := ""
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

// firstLinkIn returns a link on the way to an absolute path that lies in one of the folders, or "".
func firstLinkIn(folders []string, path string, depth int) string {
	for ; path != "/" && depth < maxLinks; path = filepath.Dir(path) {
		target, err := os.Readlink(path)
		if err != nil {
			continue
		}
		parent := Real(filepath.Dir(path))
		if WithinAny(parent, folders) {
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

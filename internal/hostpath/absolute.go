package hostpath

import (
	"path/filepath"
	"strings"
)

// Absolute resolves a path that the user wrote in the folder dir. It expands ~ to home, since a shell leaves that alone in
// --mount=~/x and in a:~/b. It follows no link.
func Absolute(path, dir, home string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return filepath.Join(home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

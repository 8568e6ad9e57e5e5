package deps

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
)

// ToolCaches names the folders that tools write as they run, check before use, and can make again.
var ToolCaches = []string{"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".pytest_cache", ".mypy_cache", ".ruff_cache"}

// CacheOf returns the outermost tool's cache that a path of the folder is or is in, or "".
func (f Folder) CacheOf(name string) string {
	end := strings.LastIndexByte(f.Name, '/')
	for part := range strings.SplitSeq(name[end+1:], "/") {
		end += 1 + len(part)
		if slices.Contains(ToolCaches, part) {
			return name[:end]
		}
	}
	return ""
}

// InInnerCache reports whether a path belongs to a cache that is only a part of the folder. A change there is no reason to
// replace the room's version.
func (f Folder) InInnerCache(name string) bool { return len(f.CacheOf(name)) > len(f.Name) }

// A Version is one side's state of a dependency folder, the folder itself included.
type Version struct {
	Files safefs.Reader
	Items map[string]scan.Item
}

// Has reports whether the version has anything at a path.
func (v Version) Has(name string) bool {
	_, ok := v.Items[name]
	return ok
}

// HasFolder reports whether the version has a folder at a path.
func (v Version) HasFolder(name string) bool { return v.Items[name].Mode.IsDir() }

// Agrees reports whether two versions have the same at a path, be that nothing.
func (v Version) Agrees(other Version, name string) bool {
	a, inOne := v.Items[name]
	b, inOther := other.Items[name]
	switch {
	case !inOne || !inOther:
		return inOne == inOther
	case content.KindOf(a.Mode) != content.KindOf(b.Mode):
		return false
	case a.Mode.IsDir() || SameFile(a.Info, b.Info):
		return true
	case a.Size != b.Size:
		return false
	}
	c, _, err := content.Read(v.Files, name)
	same, _, _ := content.Matches(other.Files, name, c, content.NoInfo)
	return err == nil && same
}

// SameFile compares all but the change time, which each new hard link moves.
func SameFile(a, b safefs.Info) bool {
	a.Ctime = b.Ctime
	return a == b
}

// ScanVersion lists a dependency folder as a tree has it, which may be not at all. It also reports whether it could read all of
// it.
func ScanVersion(ctx context.Context, files safefs.Reader, folder string) (v Version, whole bool, err error) {
	l, err := scan.ListAll(ctx, files, folder)
	if err != nil {
		return v, false, err
	}
	if info, err := files.Stat(folder); err == nil {
		l.Items[folder] = scan.Item{Info: info}
	}
	maps.DeleteFunc(l.Items, func(_ string, it scan.Item) bool { return content.KindOf(it.Mode) == content.Special })
	return Version{files, l.Items}, len(l.Unread) == 0, nil
}

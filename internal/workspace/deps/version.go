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

// Tools write these as they run, check them before use, and can make them again.
var ToolCaches = []string{"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".pytest_cache", ".mypy_cache", ".ruff_cache"}

// CacheOf names the outermost cache that a path of the bulk is or is in, or gives "".
func (b Folder) CacheOf(name string) string {
	end := strings.LastIndexByte(b.Name, '/')
	for part := range strings.SplitSeq(name[end+1:], "/") {
		if end += 1 + len(part); slices.Contains(ToolCaches, part) {
			return name[:end]
		}
	}
	return ""
}

// InInnerCache reports whether a path belongs to a cache that is only a part of the bulk. A change there is no reason to follow.
func (b Folder) InInnerCache(name string) bool { return len(b.CacheOf(name)) > len(b.Name) }

// A Version is one side's state of a bulk, the folder itself included.
type Version struct {
	Files safefs.Reader
	Items map[string]scan.Item
}

func (v Version) Has(name string) bool {
	_, ok := v.Items[name]
	return ok
}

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

// ScanVersion lists a bulk as a tree has it, which may be not at all. It also reports whether it could read all of it.
func ScanVersion(ctx context.Context, files safefs.Reader, bulk string) (v Version, whole bool, err error) {
	l, err := scan.ListAll(ctx, files, bulk)
	if err != nil {
		return v, false, err
	}
	if info, err := files.Stat(bulk); err == nil {
		l.Items[bulk] = scan.Item{Info: info}
	}
	maps.DeleteFunc(l.Items, func(_ string, it scan.Item) bool { return content.KindOf(it.Mode) == content.Special })
	return Version{files, l.Items}, len(l.Unread) == 0, nil
}

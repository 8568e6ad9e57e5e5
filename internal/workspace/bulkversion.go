package workspace

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// Tools write these as they run, check them before use, and can make them again.
var toolCaches = []string{"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".pytest_cache", ".mypy_cache", ".ruff_cache"}

// cacheOf names the outermost cache that a path of the bulk is or is in, or gives "".
func (b bulk) cacheOf(name string) string {
	end := strings.LastIndexByte(b.name, '/')
	for part := range strings.SplitSeq(name[end+1:], "/") {
		if end += 1 + len(part); slices.Contains(toolCaches, part) {
			return name[:end]
		}
	}
	return ""
}

// inInnerCache reports whether a path belongs to a cache that is only a part of the bulk. A change there is no reason to follow.
func (b bulk) inInnerCache(name string) bool { return len(b.cacheOf(name)) > len(b.name) }

// A version is one side's state of a bulk, the folder itself included.
type version struct {
	files safefs.Reader
	items map[string]item
}

func (v version) has(name string) bool {
	_, ok := v.items[name]
	return ok
}

func (v version) hasFolder(name string) bool { return v.items[name].Mode.IsDir() }

// agrees reports whether two versions have the same at a path, be that nothing.
func (v version) agrees(other version, name string) bool {
	a, inOne := v.items[name]
	b, inOther := other.items[name]
	switch {
	case !inOne || !inOther:
		return inOne == inOther
	case kindOf(a.Mode) != kindOf(b.Mode):
		return false
	case a.Mode.IsDir() || sameFile(a.Info, b.Info):
		return true
	case a.Size != b.Size:
		return false
	}
	c, _, err := read(v.files, name)
	same, _, _ := holds(other.files, name, c, noInfo)
	return err == nil && same
}

// sameFile compares all but the change time, which each new hard link moves.
func sameFile(a, b safefs.Info) bool {
	a.Ctime = b.Ctime
	return a == b
}

// scanVersion lists a bulk as a tree has it, which may be not at all. It also reports whether it could read all of it.
func scanVersion(ctx context.Context, files safefs.Reader, bulk string) (v version, whole bool, err error) {
	l, err := scanAll(ctx, files, bulk)
	if err != nil {
		return v, false, err
	}
	if info, err := files.Stat(bulk); err == nil {
		l.items[bulk] = item{Info: info}
	}
	maps.DeleteFunc(l.items, func(_ string, it item) bool { return kindOf(it.Mode) == special })
	return version{files, l.items}, len(l.unread) == 0, nil
}

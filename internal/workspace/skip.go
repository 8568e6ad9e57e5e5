package workspace

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A Skip is a path that was passed over.
type Skip struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

func skipFor(name string, err error) Skip {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Skip{name, err.Error()}
}

func sortSkips(skips []Skip) {
	slices.SortFunc(skips, func(a, b Skip) int { return strings.Compare(a.Path, b.Path) })
}

// passable reports whether an error concerns one file, and not the disk or the whole sync.
func passable(err error) bool {
	return safefs.Absent(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, errUnstable) || errors.Is(err, safefs.ErrNotRegular)
}

package review

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
)

// The project's own .gitignore and .gitattributes decide what is kept from a room, and a room can edit them. Once that is
// applied, the next start would bring the user's files in, and git add would take them as they are.

// exposureReason says why a change ends the protection of some of the user's files, or returns "".
func (f *forecast) exposureReason(ctx context.Context, name string) (string, error) {
	switch base := path.Base(name); {
	case strings.EqualFold(base, scan.IgnoreFile):
		files, err := f.noLongerIgnored(ctx, relpath.Parent(name))
		if err != nil || len(files) == 0 {
			return "", err
		}
		return "git would no longer ignore your " + text.List(files) + ", which rooms could then read", nil
	case strings.EqualFold(base, ".gitattributes") && f.hasFilteredIn(relpath.Parent(name)) && f.changesFilterLines(name):
		return "it can take your filter off files, which rooms could then read decrypted", nil
	}
	return "", nil
}

// noLongerIgnored lists the user's files in a folder that were left out, and that the changed rules do not match.
func (f *forecast) noLongerIgnored(ctx context.Context, dir string) (files []string, err error) {
	if len(f.LeftOut) == 0 {
		return nil, nil
	}
	above := map[string]bool{}
	for name := range f.LeftOut {
		relpath.AddParents(above, name)
	}
	l, err := scan.Scanner{
		Root:       f.Host,
		Rules:      forecastFiles{f.Host, f},
		Reserved:   f.Project.Reserved,
		Excludes:   f.Git.Excludes,
		Submodules: f.Git.Submodules,
		Enter: func(name string, ignored bool) bool {
			return !ignored && (above[name] || relpath.IsCovered(f.LeftOut, name))
		},
	}.Scan(ctx, ".")
	if err != nil {
		return nil, err
	}
	for name, it := range l.Items {
		visibleFile := !it.Ignored && !it.Mode.IsDir()
		if visibleFile && hostpath.Within(name, dir) && relpath.IsCovered(f.LeftOut, name) && !f.changed[f.spell(name)] {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	return files, nil
}

// forecastFiles reads the project's files as the changes would leave them.
type forecastFiles struct {
	safefs.Reader
	forecast *forecast
}

// ReadFile reads the room's version of a changed file, and the project's version of any other.
func (r forecastFiles) ReadFile(name string, limit int64) ([]byte, error) {
	if f := r.forecast; f.changed[f.spell(name)] {
		return f.readChanged(name, limit)
	}
	return r.Reader.ReadFile(name, limit)
}

// hasFilteredIn reports whether dir has a file that rooms get only as git stores it, because it has a filter.
func (f *forecast) hasFilteredIn(dir string) bool {
	for name, file := range f.Git.Committed {
		if file.Filtered && hostpath.Within(name, dir) {
			return true
		}
	}
	return false
}

// changesFilterLines reports whether a changed .gitattributes says anything else of filters than the project's.
func (f *forecast) changesFilterLines(name string) bool {
	filterLines := func(file []byte, _ error) []string { // one that is absent has none
		return slices.DeleteFunc(strings.Split(string(file), "\n"), func(line string) bool { return !strings.Contains(line, "filter") })
	}
	before := filterLines(f.Host.ReadFile(name, relpath.MaxIgnoreFile))
	after := filterLines(f.readChanged(name, relpath.MaxIgnoreFile))
	return f.Traits.EditsProject || !slices.Equal(before, after) // a direct room has overwritten the project's
}

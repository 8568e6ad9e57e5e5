package scan

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
)

// FoldName returns a form that is the same for all names that differ only in case or Unicode normalisation.
func FoldName(name string) string {
	return norm.NFD.String(callout.Fold(norm.NFD.String(name)))
}

// Spellings finds how the project spells a name. APFS, as most Macs have it, finds a file by its name in any case and either
// Unicode form. To such a project, a room that renames README to readme has deleted a file and added one that is there already.
// Each folder's names are cached, and calls may be concurrent.
type Spellings struct {
	Host    *safefs.Dir
	folders sync.Map // of functions that give a folder's names
}

// in returns the names in a folder of the project.
func (s *Spellings) in(dir string) map[string]bool {
	names, _ := s.folders.LoadOrStore(dir, sync.OnceValue(func() map[string]bool {
		entries, _ := s.Host.Glance(dir) // one that cannot be listed has no other spellings to show
		names := make(map[string]bool, len(entries))
		for _, e := range entries {
			names[e.Name] = true
		}
		return names
	}))
	return names.(func() map[string]bool)()
}

// Other returns the project's path that name, or a folder above it, resolves to under another spelling. It returns "" if there
// is none.
func (s *Spellings) Other(name string) string {
	dir := "."
	for base := range strings.SplitSeq(name, "/") {
		if s.in(dir)[base] {
			dir = relpath.Join(dir, base)
			continue
		}
		found, err := s.Host.Stat(relpath.Join(dir, base))
		if err != nil {
			break
		}
		entries, _ := s.Host.List(dir, nil)
		if slices.ContainsFunc(entries, func(e safefs.Entry) bool { return e.Name == base }) { // it is new
			dir = relpath.Join(dir, base)
			continue
		}
		i := slices.IndexFunc(entries, func(e safefs.Entry) bool { return FoldName(e.Name) == FoldName(base) })
		if i < 0 { // the filesystem folds more than we do
			i = slices.IndexFunc(entries, func(e safefs.Entry) bool { return e.Inode == found.Inode })
		}
		if i >= 0 {
			return relpath.Join(dir, entries[i].Name)
		}
		break
	}
	return ""
}

// FoldsNames reports whether the project's filesystem ignores case, going by a name at its top.
func (s *Spellings) FoldsNames() bool {
	for name := range s.in(".") {
		if upper := strings.ToUpper(name); !s.in(".")[upper] && len(upper) == utf8.RuneCountInString(name) {
			_, err := s.Host.Stat(upper)
			return err == nil
		}
	}
	return false
}

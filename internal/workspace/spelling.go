package workspace

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/safefs"
)

// APFS, as most Macs have it, finds a file by its name in any case and either Unicode form. To such a project, a room that
// renames README to readme has deleted a file and added one that is there already.

func fold(name string) string {
	return norm.NFD.String(callout.Fold(norm.NFD.String(name)))
}

// spellings are the names in the project's folders, each of which is listed once.
type spellings struct {
	host    *safefs.Dir
	folders sync.Map // of functions that give a folder's names
}

func (s *spellings) in(dir string) map[string]bool {
	names, _ := s.folders.LoadOrStore(dir, sync.OnceValue(func() map[string]bool {
		entries, _ := s.host.Glance(dir) // one that cannot be listed has no other spellings to show
		names := make(map[string]bool, len(entries))
		for _, e := range entries {
			names[e.Name] = true
		}
		return names
	}))
	return names.(func() map[string]bool)()
}

// other gives the file or folder that the project takes name, or a folder above it, for, if it spells that otherwise.
func (s *spellings) other(name string) string {
	dir := "."
	for base := range strings.SplitSeq(name, "/") {
		if s.in(dir)[base] {
			dir = join(dir, base)
			continue
		}
		found, err := s.host.Stat(join(dir, base))
		if err != nil {
			break
		}
		entries, _ := s.host.List(dir, nil)
		if slices.ContainsFunc(entries, func(e safefs.Entry) bool { return e.Name == base }) { // it is new
			dir = join(dir, base)
			continue
		}
		i := slices.IndexFunc(entries, func(e safefs.Entry) bool { return fold(e.Name) == fold(base) })
		if i < 0 { // the filesystem folds more than we do
			i = slices.IndexFunc(entries, func(e safefs.Entry) bool { return e.Inode == found.Inode })
		}
		if i >= 0 {
			return join(dir, entries[i].Name)
		}
		break
	}
	return ""
}

// folds reports whether the project's filesystem is of that kind, going by a name at its top.
func (s *spellings) folds() bool {
	for name := range s.in(".") {
		if upper := strings.ToUpper(name); !s.in(".")[upper] && len(upper) == utf8.RuneCountInString(name) {
			_, err := s.host.Stat(upper)
			return err == nil
		}
	}
	return false
}

// refuseAliases keeps a room off the project's own files where they have more than one name. What guards .git and the hidden
// files covers one spelling, and on FUSE, 9p or a network share the kernel does not know that another is the same file.
func (s *syncer) refuseAliases() error {
	if !s.traits.SharesFiles || !(&spellings{host: s.host}).folds() || s.host.KernelFolds() {
		return nil
	}
	return fmt.Errorf("the project's filesystem ignores case, so with --workspace %s a room could reach .git and hidden files under another spelling; use another room with -n NAME --workspace copy", s.config.Mode)
}

// respell is conflict for a step whose path the project has under another spelling.
func (w *Workspace) respell(ctx context.Context, s *step, other string, deleted map[string]bool) (string, error) {
	if s.to.Kind == absent {
		return "", nil // it is gone already
	}
	if reason := w.inGitFolder(s, parent(other)); reason != "" {
		return reason, nil
	}
	leaves := deleted[other]
	if info, _ := w.host.Stat(other); info.Mode.IsDir() {
		_, leaves = onlyFolders(ctx, w.host, other, deleted)
	}
	if !leaves || s.from.Kind != absent {
		return sameName("project", other), nil
	}
	s.After, s.vacated = s.to, other
	return "", w.host.Writable(parent(other))
}

func sameName(where, other string) string {
	return "the " + where + " has " + other + ", which the project's filesystem takes for the same name; rename one of the two"
}

// claimSpelling notes a path that is to be written, and the folders above it. It says if another has taken one of their names.
func claimSpelling(claimed map[string]string, name string) string {
	for ; name != "."; name = parent(name) {
		if earlier, taken := claimed[fold(name)]; taken && earlier != name {
			return sameName("room", earlier)
		}
		claimed[fold(name)] = name
	}
	return ""
}

package screen

import (
	"context"
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
)

// A Search finds what must be masked where a room sees the project's own files.
type Search struct {
	scan.Listing                 // only what may be hidden
	Folders      map[string]bool // which of those, and of the reserved names, are folders
	Depth        int             // the levels of folders that were searched, if not all were
}

// Search goes down from some folders level by level, and reads only names. With a budget, it stops after that many. Packages
// come last, since only a .git is looked for there.
func (s *Screener) Search(ctx context.Context, budget int, tops ...string) (*Search, error) {
	found := &Search{Listing: scan.Listing{Items: map[string]scan.Item{}}, Folders: map[string]bool{}}
	// A glob can match in a package too, so with globs the package folders are searched like any other.
	inPackages := len(s.hideGlobs) > 0
	var level, packages []string
	for _, top := range tops {
		if !inPackages && relpath.HasPart(top, scan.PackageFolders) {
			packages = append(packages, top)
		} else {
			level = append(level, top)
		}
	}
	names := 0
	for depth := 0; len(level)+len(packages) > 0; depth++ {
		if len(level) == 0 {
			level = packages
			packages = nil
			inPackages = true
		}
		var next []string
		for _, dir := range level {
			if err := context.Cause(ctx); err != nil {
				return nil, err
			}
			if budget > 0 && names >= budget {
				if !inPackages {
					found.Depth = max(depth, 1)
				}
				return found, nil
			}
			entries, err := s.Host.Glance(dir)
			if dir == "." && err != nil {
				return nil, err
			}
			unreadable := err != nil && !safefs.Absent(err)
			if unreadable || len(dir) > relpath.MaxPath/2 || scan.TooDeep(dir) { // there is no telling what is in it
				s.Excluded[dir] = true
				found.Folders[dir] = true
				continue
			}
			names += len(entries)
			for _, e := range entries {
				name := relpath.Join(dir, e.Name)
				reserved := s.noteEntry(found, dir, name, e)
				switch {
				case reserved || !e.Mode.IsDir():
				case !inPackages && slices.Contains(scan.PackageFolders, e.Name):
					packages = append(packages, name)
				default:
					next = append(next, name)
				}
			}
		}
		level = next
	}
	return found, nil
}

// noteEntry adds an entry of dir, whose path is name, to a search if it may have to be masked. It reports whether the
// entry is one of git's own.
func (s *Screener) noteEntry(found *Search, dir, name string, e safefs.Entry) (reserved bool) {
	isFolder := e.Mode.IsDir()
	if s.Project.Reserved(name) {
		found.Reserved = append(found.Reserved, name)
		found.Folders[name] = isFolder
		return true
	}
	mayBeInRepository := e.Name == "HEAD" && !relpath.HasPart(name, scan.PackageFolders)
	if mayBeInRepository || scan.MatchesAny(s.hideGlobs, name) || scan.HasSecretName(name, isFolder) {
		found.Items[name] = scan.Item{Info: e.Info}
		found.Folders[name] = isFolder
		found.Folders[dir] = true
	}
	return false
}

// SearchBudget is how many names an overlay's start looks at for secrets and repositories in dependency and build folders.
const SearchBudget = 20_000

// ReservedInIgnored finds git's folders in the ignored folders that a scan has entered, where it takes no note of them.
func (s *Screener) ReservedInIgnored(l *scan.Listing) (reserved []string) {
	for dir := range l.Entered {
		if !l.Items[dir].Ignored {
			continue
		}
		entries, _ := s.Host.Glance(dir) // or it is hidden as unread
		for _, e := range entries {
			if name := relpath.Join(dir, e.Name); s.Project.Reserved(name) {
				reserved = append(reserved, name)
			}
		}
	}
	return reserved
}

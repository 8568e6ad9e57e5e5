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
	var packages []string
	names, inPackages := 0, len(s.hideGlobs) > 0
	var level []string
	for _, top := range tops {
		if !inPackages && relpath.HasPart(top, scan.PackageFolders) {
			packages = append(packages, top)
		} else {
			level = append(level, top)
		}
	}
	for depth := 0; len(level)+len(packages) > 0; depth++ {
		if len(level) == 0 {
			level, packages, inPackages = packages, nil, true
		}
		var next []string
		for _, dir := range level {
			if err := context.Cause(ctx); err != nil {
				return nil, err
			} else if budget > 0 && names >= budget {
				if !inPackages {
					found.Depth = max(depth, 1)
				}
				return found, nil
			}
			entries, err := s.Host.Glance(dir)
			if dir == "." && err != nil {
				return nil, err
			} else if err != nil && !safefs.Absent(err) || len(dir) > relpath.MaxPath/2 || scan.TooDeep(dir) { // there is no telling what is in it
				s.Excluded[dir], found.Folders[dir] = true, true
				continue
			}
			names += len(entries)
			for _, e := range entries {
				name := relpath.Join(dir, e.Name)
				switch isFolder := e.Mode.IsDir(); {
				case s.Project.Reserved(name):
					found.Reserved, found.Folders[name] = append(found.Reserved, name), isFolder
					continue
				case e.Name == "HEAD" && !relpath.HasPart(name, scan.PackageFolders) || scan.MatchesAny(s.hideGlobs, name) || scan.HasSecretName(name, isFolder):
					found.Items[name], found.Folders[name], found.Folders[dir] = scan.Item{Info: e.Info}, isFolder, true
				}
				if e.Mode.IsDir() && !inPackages && slices.Contains(scan.PackageFolders, e.Name) {
					packages = append(packages, name)
				} else if e.Mode.IsDir() {
					next = append(next, name)
				}
			}
		}
		level = next
	}
	return found, nil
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

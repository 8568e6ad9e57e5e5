package workspace

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// A search finds what must be masked where a room sees the project's own files.
type search struct {
	listing                 // only what may be hidden
	folders map[string]bool // which of those, and of the reserved names, are folders
	depth   int             // the levels of folders that were searched, if not all were
}

// search goes down from some folders level by level, and reads only names. With a budget, it stops after that many. Packages
// come last, since only a .git is looked for there.
func (s *screener) search(ctx context.Context, budget int, tops ...string) (*search, error) {
	found := &search{listing: listing{items: map[string]item{}}, folders: map[string]bool{}}
	var packages []string
	names, inPackages := 0, len(s.hideGlobs) > 0
	var level []string
	for _, top := range tops {
		if !inPackages && hasPart(top, packageFolders) {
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
					found.depth = max(depth, 1)
				}
				return found, nil
			}
			entries, err := s.host.Glance(dir)
			if dir == "." && err != nil {
				return nil, err
			} else if err != nil && !safefs.Absent(err) || len(dir) > maxPath/2 || tooDeep(dir) { // there is no telling what is in it
				s.hidden[dir], found.folders[dir] = true, true
				continue
			}
			names += len(entries)
			for _, e := range entries {
				name := join(dir, e.Name)
				switch isFolder := e.Mode.IsDir(); {
				case s.project.reserved(name):
					found.reserved, found.folders[name] = append(found.reserved, name), isFolder
					continue
				case e.Name == "HEAD" && !hasPart(name, packageFolders) || MatchesAny(s.hideGlobs, name) || hasSecretName(name, isFolder):
					found.items[name], found.folders[name], found.folders[dir] = item{Info: e.Info}, isFolder, true
				}
				if e.Mode.IsDir() && !inPackages && slices.Contains(packageFolders, e.Name) {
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

// trackedAt lists what the project's git tracks at and below some paths.
func (w *Workspace) trackedAt(ctx context.Context, paths []string) (map[string]bool, error) {
	staged, err := w.stagedAt(ctx, paths)
	tracked := make(map[string]bool, len(staged))
	for name := range staged {
		tracked[name] = true
	}
	return tracked, err
}

// stagedAt is trackedAt with each file's object.
func (w *Workspace) stagedAt(ctx context.Context, paths []string) (map[string]string, error) {
	staged := map[string]string{}
	return staged, w.eachRepo(paths, func(r repo, paths []string) error {
		entries, err := r.stagedEntries(ctx, filepath.Join(r.gitDir, "index"), paths...)
		for name, e := range entries {
			staged[r.at+name] = parseBlob(e.Blob).id
		}
		return err
	})
}

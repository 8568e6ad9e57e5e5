package screen

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A screening is what the rules for a project make of a mounted repository.
type screening struct {
	hidden map[string][]byte // by their paths in it, with the committed content if there is any
	public map[string]bool   // the private files that are as they are committed, by their paths on the host
	nested []string          // the tops of other repositories in it, submodules aside
}

// screenRepository looks at the part of a repository that a mount of source shows. If that is itself kept out, the user has named it.
func screenRepository(ctx context.Context, p git.Project, source string) (screening, error) {
	found := screening{hidden: map[string][]byte{}, public: map[string]bool{}}
	shown, isPart := strings.CutPrefix(source, p.Root+"/")
	if !isPart {
		shown = "."
	}
	p.Foreign = true
	if p.InReserved(shown) {
		return found, nil
	}
	host, err := safefs.Open(p.Root)
	if err != nil {
		return found, err
	}
	defer host.Close()
	s := projectScreener(p, host)
	private, err := s.readTracked(ctx)
	if err != nil {
		return found, err
	}
	for _, f := range private {
		if now, err := host.ReadFile(f.name, content.MaxBaseSize); err == nil && f.repo.BlobID(now) == f.id {
			found.public[p.Root+"/"+f.name] = true
		} else if hostpath.Within(f.name, shown) {
			found.hidden[f.name] = blobContent(ctx, f.repo, f.id)
		}
	}
	filter := s.IgnoredFilter()
	enter := func(dir string, ignored bool) bool {
		return hostpath.Overlap(dir, shown) && filter.Enters(dir, ignored)
	}
	l, err := s.Scanner(enter).Scan(ctx, ".")
	if err != nil {
		return found, err
	}
	l.LeftOut = filter.LeftOut(l)
	s.HideInListing(l)
	s.HideUnread(l)
	if err := s.HideFiltered(ctx, l); err != nil || relpath.IsCovered(s.Excluded, shown) {
		return screening{}, err
	}
	maps.DeleteFunc(l.Items, func(name string, _ scan.Item) bool { return !hostpath.Overlap(name, shown) })
	within, err := s.Search(ctx, SearchBudget, filter.AdmittedFolders(l)...)
	if err != nil {
		return found, err
	}
	s.HideInListing(&within.Listing)
	for _, name := range slices.Concat(xmaps.SortedKeys(s.Excluded), l.Reserved, s.ReservedInIgnored(l), within.Reserved) {
		if hostpath.Within(name, shown) {
			found.hidden[name] = nil
		}
	}
	found.nested = s.nestedRepositories(l, shown)
	return found, nil
}

// nestedRepositories returns the tops, on the host, of the repositories at or below shown that are neither submodules
// nor excluded.
func (s *Screener) nestedRepositories(l *scan.Listing, shown string) (roots []string) {
	for _, name := range l.Reserved {
		dir := relpath.Parent(name)
		if dir == "." || !hostpath.Within(dir, shown) || s.Subs[dir] != nil || relpath.IsCovered(s.Excluded, dir) {
			continue
		}
		if root := s.Project.Root + "/" + dir; git.ProjectAt(root).GitDir != "" {
			roots = append(roots, root)
		}
	}
	return roots
}

// A privateBlob is the committed version of a file that comes only so.
type privateBlob struct {
	repo     store.Repo
	name, id string
}

// readTracked notes what a repository of which no room has a copy tracks and ignores, and returns its private files.
func (s *Screener) readTracked(ctx context.Context) (blobs []privateBlob, err error) {
	top, err := s.Project.ReadRepository(ctx)
	if err != nil {
		return nil, err
	}
	s.Git = store.GitState{Excludes: s.Project.ReadExcludes(top), Submodules: map[string]bool{}, Tracked: map[string]bool{}}
	s.Subs = map[string]*store.GitState{}
	for name := range top.Subs {
		s.Subs[name] = &store.GitState{}
		s.Git.Submodules[name] = true
	}
	for _, r := range s.Repos() {
		host := store.ProjectRepository(top, r)
		s.Git.Filters = s.Git.Filters || len(git.PrivateFilters(host.Settings)) > 0
		private, err := PrivatePaths(ctx, s.Workspace, r, host, xmaps.SortedKeys(host.Blobs))
		if err != nil {
			return nil, err
		}
		for _, c := range host.Staged {
			if _, isPrivate := private[c.Path]; isPrivate {
				host.Blobs[c.Path] = git.ParseBlob(c.Old).ID
			}
		}
		for path, id := range host.Blobs {
			if id == "" { // it has never been committed
				continue
			}
			s.Git.Tracked[r.At+path] = true
			r.HashSize = len(id) / 2
			if filtered, isPrivate := private[path]; filtered || isPrivate && scan.LooksSecret(s.Host, r.At+path, false) {
				blobs = append(blobs, privateBlob{r, r.At + path, id})
			}
		}
	}
	s.NoteTrackedFolders()
	return blobs, nil
}

// blobContent returns a blob's content, or nothing for one that git does not have.
func blobContent(ctx context.Context, r store.Repo, id string) []byte {
	var data strings.Builder
	cmd := r.Command(ctx, "cat-file", "blob", id)
	cmd.Stdout = &data
	if git.Run(cmd) != nil {
		return nil
	}
	return []byte(data.String())
}

package workspace

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"sync"
)

// A survey is the one look that an overlay's start takes at the project.
type survey struct {
	*listing         // without the files that an index describes
	found    *search // in the ignored folders that come in
	indexes  []storedIndex
	indexed  map[string]indexed
}

// hideInOverlay finds all that an overlay has to mask. It gives the names of git's folders among that.
func (s *overlaySync) hideInOverlay(ctx context.Context, gitChanged bool) (v survey, reserved []string, err error) {
	if v, err = s.survey(ctx); err != nil {
		return v, nil, err
	}
	// Between starts, an overlay remembers only what git tracks at the paths that are in question.
	asked := s.inQuestion(v)
	if !gitChanged && !slices.Equal(asked, s.Overlay.Asked) {
		if s.Git.Tracked, err = s.allTracked(ctx); err != nil {
			return v, nil, err
		}
		s.noteTrackedFolders()
		if slices.ContainsFunc(asked, func(name string) bool { return !v.entered[name] && s.trackedFolders()[name] }) {
			if v, err = s.survey(ctx); err != nil {
				return v, nil, err
			}
			asked = s.inQuestion(v)
		}
	}
	v.leftOut = s.gatekeeper().leftOut(v.listing)
	if err := s.hideInNested(ctx, v.listing); err != nil {
		return v, nil, err
	}
	s.hide(&v.found.listing)
	s.hide(v.listing)
	s.hideUnread(v.listing)
	err = s.hideFiltered(ctx, v.listing)
	isAsked := map[string]bool{}
	for _, name := range asked {
		isAsked[name] = true
	}
	maps.DeleteFunc(s.Git.Tracked, func(name string, _ bool) bool { return !covered(isAsked, name) })
	reserved = slices.Compact(slices.Sorted(slices.Values(slices.Concat(v.found.reserved, v.reserved, s.reservedInIgnored(v.listing)))))
	s.Overlay.Asked, s.Overlay.Repositories, s.report.SearchDepth = asked, reserved, v.found.depth
	return v, reserved, err
}

// searchOverlay is a search within the budget, with what earlier ones have found beyond it.
func (s *overlaySync) searchOverlay(ctx context.Context, tops []string) (*search, error) {
	budget := searchBudget
	if len(s.options.Hide) > 0 {
		budget = 0
	}
	found, err := s.search(ctx, budget, tops...)
	if err != nil {
		return nil, err
	}
	for name := range s.Hidden {
		if s.LeftOut[name] {
			continue
		}
		if info, err := s.host.Stat(name); err == nil {
			if found.items[name] = (item{Info: info}); isGitDir(s.host, name) {
				found.items[name+"/HEAD"] = item{}
			}
		}
	}
	for _, name := range s.Overlay.Repositories {
		if _, err := s.host.Stat(name); err == nil {
			found.reserved = append(found.reserved, name)
		}
	}
	return found, nil
}

func (s *overlaySync) survey(ctx context.Context) (v survey, err error) {
	readIndexes := sync.OnceValue(func() (err error) {
		v.indexes, v.indexed, err = s.storeIndexes()
		return err
	})
	go readIndexes() //nolint:errcheck // it is asked again below
	s.noteTrackedFolders()
	gate := s.gatekeeper()
	l, err := scanner{
		root: s.host, reserved: s.project.reserved, excludes: s.Git.Excludes, submodules: s.Git.Submodules, enter: gate.enters,
		unchanged: func(name string, it item) bool {
			return readIndexes() == nil && v.indexed[name].describes(it.Info) && !s.Git.Uncommitted[name]
		},
	}.scan(ctx, ".")
	if err = cmp.Or(readIndexes(), err); err != nil {
		return v, err
	}
	v.listing = l
	v.found, err = s.searchOverlay(ctx, gate.admittedFolders(l))
	return v, err
}

// inQuestion lists the paths that would be hidden or left out unless git tracks them.
func (s *overlaySync) inQuestion(v survey) (paths []string) {
	for _, l := range []*listing{&v.found.listing, v.listing} {
		for name, it := range l.items {
			if path.Base(name) == "HEAD" && isGitDir(s.host, parent(name)) {
				paths = append(paths, parent(name))
			}
			if l == v.listing && !it.ignored && !MatchesAny(s.options.Hide, name) && !hasSecretName(name, it.Mode.IsDir()) && (!s.Git.Filters || it.Mode.IsDir()) {
				continue
			}
			paths = append(paths, name)
			if target, ok := s.project.linkTarget(name, it); ok {
				paths = append(paths, target)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// allTracked lists what counts as tracked in the project and its submodules.
func (w *Workspace) allTracked(ctx context.Context) (map[string]bool, error) {
	tracked := map[string]bool{}
	for _, r := range w.repos() {
		if r.gitDir == "" {
			continue
		}
		index := &repository{indexFile: r.gitDir + "/index"}
		if err := r.readIndex(ctx, index); err != nil {
			return nil, err
		}
		for path := range index.blobs {
			if !w.Git.Uncommitted[r.at+path] {
				tracked[r.at+path] = true
			}
		}
	}
	return tracked, nil
}

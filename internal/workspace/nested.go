package workspace

import (
	"context"
	"path"
	"path/filepath"
	"strings"
)

// A repository in the project that is no submodule comes as plain files, judged by the project's rules and by each
// .gitignore. Its own git folder can hold more rules: patterns in info/exclude, and filters that decrypt.

// hideInNested hides what those rules keep out, in the repositories that a scan has met.
func (s *screener) hideInNested(ctx context.Context, l *listing) error {
	for _, dotGit := range l.reserved {
		dir := parent(dotGit)
		if path.Base(dotGit) != ".git" || dir == "." || s.Subs[dir] != nil || s.including.covers(dir) {
			continue
		}
		nested := ProjectAt(filepath.Join(s.project.Root, dir))
		if !nested.hasRulesOfItsOwn() {
			continue
		}
		found, err := screen(ctx, nested, nested.Root)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil { // there is no telling what is private in it
			s.hidden[dir] = true
		}
		for name := range found.hidden {
			name = join(dir, name)
			judgedElsewhere := l.items[name].ignored || s.project.inReserved(name) || hasSecretName(name, l.items[name].Mode.IsDir())
			if !judgedElsewhere && !s.Git.Tracked[name] && !s.including.covers(name) && !s.pending[name] && !s.isRoomsOwn(name) {
				s.hidden[name] = true
			}
		}
	}
	return nil
}

// hasRulesOfItsOwn reports, without starting git, whether a repository may exclude files or define a filter.
func (p Project) hasRulesOfItsOwn() bool {
	if !p.IsRepository() {
		return false
	}
	excludes := ignoreRules{}.with(".", readStart(filepath.Join(p.commonDir, "info/exclude"), maxIgnoreFile))
	config := strings.ToLower(readStart(filepath.Join(p.commonDir, "config"), maxIgnoreFile))
	return len(excludes) > 0 || strings.Contains(config, "[filter") || strings.Contains(config, "[include") || strings.Contains(config, "excludesfile")
}

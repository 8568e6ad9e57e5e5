package screen

import (
	"context"
	"path"
	"path/filepath"

	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
)

// A repository in the project that is no submodule comes as plain files, judged by the project's rules and by each
// .gitignore. Its own git folder can hold more rules: patterns in info/exclude, and filters that decrypt.

// HideInNested hides what their own rules keep out of the nested repositories that a scan has met.
func (s *Screener) HideInNested(ctx context.Context, l *scan.Listing) error {
	for _, dotGit := range l.Reserved {
		dir := relpath.Parent(dotGit)
		if path.Base(dotGit) != ".git" || dir == "." || s.Subs[dir] != nil || s.ActiveIncludes.Covers(dir) {
			continue
		}
		nested := s.Project.At(filepath.Join(s.Project.Root, dir))
		if !nested.MayHaveOwnRules() {
			continue
		}
		found, err := screenRepository(ctx, nested, nested.Root)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil { // there is no telling what is private in it
			s.Excluded[dir] = true
		}
		for name := range found.hidden {
			name = relpath.Join(dir, name)
			judgedElsewhere := l.Items[name].Ignored || s.Project.InReserved(name) || scan.HasSecretName(name, l.Items[name].Mode.IsDir())
			allowed := func() bool {
				return s.Git.Tracked[name] || s.ActiveIncludes.Covers(name) || s.Pending[name] || s.IsRoomsOwn(name)
			}
			if !judgedElsewhere && !allowed() {
				s.Excluded[name] = true
			}
		}
	}
	return nil
}

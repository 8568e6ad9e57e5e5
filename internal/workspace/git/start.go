package git

import (
	"context"
	"fmt"
	"strings"
)

// A StartPoint is a commit for a room to begin from.
type StartPoint struct{ Commit, Head string }

// FindStartPoint resolves what the user gave to --from.
func (p Project) FindStartPoint(ctx context.Context, ref string) (StartPoint, error) {
	if p.GitDir == "" {
		return StartPoint{}, fmt.Errorf("--from needs git, and %s is not a repository; drop the flag", p.Root)
	}
	id, err := p.Git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", ref)
	if err == nil && IsObjectName(id) {
		id, err = p.Git(ctx, "rev-parse", "--verify", "--quiet", id+"^{commit}")
	}
	if err != nil || !IsObjectName(id) {
		const advice = "give a branch, a tag or a hash that git log knows"
		return StartPoint{}, fmt.Errorf("--from %.200q names no commit of the project; %s", ref, advice)
	}
	// On a branch where there is one, so that the room's commits can go to it.
	for _, name := range []string{ref, "HEAD"} {
		branch, _ := p.Git(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", name)
		tip, _ := p.Git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", branch)
		if strings.HasPrefix(branch, BranchPrefix) && tip == id {
			return StartPoint{id, SymbolicPrefix + branch}, nil
		}
	}
	return StartPoint{id, id}, nil
}

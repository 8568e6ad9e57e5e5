package git

import (
	"context"
	"fmt"
	"strings"
)

// A Start is a commit for a room to begin from.
type Start struct{ Commit, Head string }

// FindStart resolves what the user gave to --from.
func (p Project) FindStart(ctx context.Context, ref string) (Start, error) {
	if p.GitDir == "" {
		return Start{}, fmt.Errorf("--from needs git, and %s is not a repository; drop the flag", p.Root)
	}
	id, err := p.Git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", ref)
	if err == nil && IsObjectName(id) {
		id, err = p.Git(ctx, "rev-parse", "--verify", "--quiet", id+"^{commit}")
	}
	if err != nil || !IsObjectName(id) {
		return Start{}, fmt.Errorf("--from %.200q names no commit of the project; give a branch, a tag or a hash that git log knows", ref)
	}
	// On a branch where there is one, so that the room's commits can go to it.
	for _, name := range []string{ref, "HEAD"} {
		branch, _ := p.Git(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", name)
		if tip, _ := p.Git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", branch); strings.HasPrefix(branch, Branches) && tip == id {
			return Start{id, Symbolic + branch}, nil
		}
	}
	return Start{id, id}, nil
}

package settings

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/text"
)

// A Glob is one value of hide or include.
type Glob struct {
	Text     string // as it was written
	Origin   Origin
	Patterns []string // what it means, as doublestar patterns from the project's top
}

// Globs are the values of hide, or those of include.
type Globs []Glob

// Patterns returns the patterns of all the globs.
func (globs Globs) Patterns() []string {
	var patterns []string
	for _, g := range globs {
		patterns = append(patterns, g.Patterns...)
	}
	return patterns
}

func parseGlob(r raw) (Globs, error) {
	glob := r.Text
	inFile := r.Origin != FromFlag
	if inFile && namesPlace(glob) {
		return nil, malformed{fmt.Errorf("%.80q names a place; write a glob from a project's top, as in certs/*.key", glob)}
	}
	if strings.HasPrefix(glob, "~/") {
		glob = hostpath.Absolute(glob, r.base(), r.in.Home)
	}
	tooMany := alternatives(glob) > mostAlternatives
	var patterns []string
	if !tooMany {
		patterns = patternsOf(glob, r.in.Root, r.base())
	}
	switch {
	case len(patterns) > 0:
		return Globs{{Text: r.Text, Origin: r.Origin, Patterns: patterns}}, nil
	case inFile:
		return nil, fmt.Errorf("%.80q is no glob for files inside the project; write one like certs/*.key", glob)
	case tooMany:
		return nil, fmt.Errorf("bad --%s %.80q: its braces give over %d alternatives; write several globs", r.row.flag, glob, mostAlternatives)
	}
	return nil, fmt.Errorf("bad --%s %q: write a glob for files inside the project, as in 'certs/*.key'", r.row.flag, glob)
}

// patternsOf turns a glob that was written in the folder dir into patterns from the project's top, root. A glob with no
// slash matches at any depth. One with a slash is taken from both dir and root, since either may be meant. The result is
// empty if the glob is malformed or lies outside the project.
func patternsOf(written, root, dir string) []string {
	glob := path.Clean(written)
	if hostpath.Within(glob, root) {
		glob = "." + glob[len(root):]
		dir = root
	}
	if path.IsAbs(glob) || !doublestar.ValidatePattern(glob) {
		return nil
	}
	if !strings.Contains(strings.TrimSuffix(written, "/"), "/") && glob != "." && glob != ".." {
		return []string{"**/" + glob}
	}
	fromDir := path.Join("."+text.Glob(dir[len(root):]), glob)
	fromRoot := path.Clean(glob)
	notInside := func(pattern string) bool { return pattern == "." || hostpath.Within(pattern, "..") }
	return slices.DeleteFunc(slices.Compact([]string{fromDir, fromRoot}), notInside)
}

const mostAlternatives = 256

// alternatives estimates how many times over a glob's braces multiply the work of a match. It stops above mostAlternatives.
func alternatives(glob string) int {
	count := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		count = min(count*(1+max(1, strings.Count(group, ","))), mostAlternatives+1)
	}
	return count
}

func namesPlace(glob string) bool {
	return strings.HasPrefix(glob, "/") || strings.HasPrefix(glob, "~")
}

// isRelativeGlob reports whether a glob means something else in another folder. A bare name does not.
func isRelativeGlob(glob string) bool {
	isBareName := !strings.Contains(glob, "/") && strings.Trim(glob, ".") != ""
	return !isBareName && !namesPlace(glob)
}

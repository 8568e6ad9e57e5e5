package view

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
)

// Suffix ends the name of a file or folder that some program would act on under its own name.
const Suffix = ".inert"

// inertName returns the path in the view of one of the room's files. Each part of it that a program would act on gets
// the Suffix, and so does the last if calledOut is set. A part that ends in the Suffix already gets another, so no two
// files share a path.
func inertName(name string, calledOut bool) string {
	parts := strings.Split(name, "/")
	shown := "."
	known := callout.File(name) != "" // which spares most files a search for each part
	for i, part := range parts {
		isLast := i == len(parts)-1
		if known && callout.File(relpath.Join(shown, part)) != "" || isLast && calledOut || isActive(part, isLast) {
			parts[i] += Suffix
			shown = "." // what follows is judged by itself, since a glob such as ".envrc.*" would still match
		} else {
			shown = relpath.Join(shown, part)
		}
	}
	return strings.Join(parts, "/")
}

// isActive reports whether one part of a path needs the Suffix wherever it is. Git takes no folder for a repository
// that lacks a file HEAD, and editors load linters and compilers from node_modules.
func isActive(part string, isLast bool) bool {
	return isLast && git.IsDotGit("."+part, ".head", ".head") || callout.Fold(part) == "node_modules" || hasSuffix(part)
}

func hasSuffix(part string) bool { return strings.HasSuffix(callout.Fold(part), Suffix) }

// isSafeLink reports whether a link can stay one. It must go up only at its start and not past the top, so that a chain of
// such links stays inside too. It must also not stand in for anything that a program would act on.
func isSafeLink(name, target string) bool {
	down := false
	for part := range strings.SplitSeq(target, "/") {
		if part == ".." && down || strings.Contains(part, `\`) || git.IsDotGit(part, ".git", "git~1") {
			return false
		}
		down = down || part != ".." && part != "."
	}
	inside := !path.IsAbs(target) && filepath.IsLocal(path.Join(relpath.Parent(name), target))
	return inside && callout.Link(name) == "" && inertName(name, false) == name
}

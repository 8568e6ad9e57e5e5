package rebase

import (
	"fmt"
	"strings"
)

// A Stopped describes a rebase that has met a conflict, for the room's own git to go on with.
type Stopped struct {
	*Conflict
	Branch    string // the ref that is being rebased, or "" on a detached HEAD
	Tip, Onto string // where that was, and where it is going
	Autostash string // a stash of what was not committed, if anything
}

// Files gives those that git rebase would have left in the .git, by their paths there.
func (s Stopped) Files() map[string]string {
	const dir = "rebase-merge/"
	branch := s.Branch
	if branch == "" {
		branch = "detached HEAD"
	}
	name, address, date := SplitIdent(s.Commit.Author)
	quote := strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace
	files := map[string]string{
		dir + "head-name":              branch + "\n",
		dir + "onto":                   s.Onto + "\n",
		dir + "orig-head":              s.Tip + "\n",
		dir + "interactive":            "",
		dir + "drop_redundant_commits": "",
		dir + "done":                   picks(s.Done...) + picks(s.Commit),
		dir + "git-rebase-todo":        picks(s.Todo...),
		dir + "msgnum":                 fmt.Sprintln(len(s.Done) + 1),
		dir + "end":                    fmt.Sprintln(len(s.Done) + 1 + len(s.Todo)),
		dir + "stopped-sha":            s.Commit.ID + "\n",
		dir + "message":                s.Commit.Message,
		dir + "author-script":          fmt.Sprintf("GIT_AUTHOR_NAME='%s'\nGIT_AUTHOR_EMAIL='%s'\nGIT_AUTHOR_DATE='@%s'\n", quote(name), quote(address), quote(date)),
		"MERGE_MSG":                    s.Commit.Message,
		"REBASE_HEAD":                  s.Commit.ID + "\n",
	}
	if s.Autostash != "" {
		files[dir+"autostash"] = s.Autostash + "\n"
	}
	return files
}

func picks(commits ...Commit) string {
	var list strings.Builder
	for _, c := range commits {
		fmt.Fprintf(&list, "pick %s %.200s\n", c.ID, c.Subject())
	}
	return list.String()
}

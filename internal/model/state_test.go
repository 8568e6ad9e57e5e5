//go:build linux

package model

import (
	"maps"
	"slices"
	"strings"
)

// A tree holds the content of each file by its path. No file is empty.
type tree map[string]string

func (t tree) paths() []string { return slices.Sorted(maps.Keys(t)) }

func (t tree) tokens() tokens {
	all := tokens{}
	for _, content := range t {
		all.add(tokensOf(content))
	}
	return all
}

// changedPaths lists the paths at which two trees differ.
func changedPaths(a, b tree) []string {
	both := tree{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return slices.DeleteFunc(both.paths(), func(path string) bool { return a[path] == b[path] })
}

// A commit's subject is unique, and starts with its author: "room" or "user". One that is only predicted has no ID.
type commit struct {
	ID, Subject string
	Files       tree
}

func (c commit) byRoom() bool { return strings.HasPrefix(c.Subject, "room") }

// A history has no merges, and starts with the oldest commit.
type history []commit

func (h history) head() commit { return h[len(h)-1] }

func (h history) contains(id string) bool {
	return slices.ContainsFunc(h, func(c commit) bool { return c.ID == id })
}

func (h history) subjects() []string {
	subjects := []string{}
	for _, c := range h {
		subjects = append(subjects, c.Subject)
	}
	return subjects
}

// A state is what can be seen of a repository: the project, or the room's view of it.
type state struct {
	Branch       string
	Log          history
	Index, Files tree
	Refs         map[string]string // the IDs of the branches and the stash
	Rebasing     bool
}

// printState is a script whose output readStates takes.
const printState = `
echo '#state'
read -r head < .git/HEAD; echo "#branch ${head##*/}"
if [ -d .git/rebase-merge ]; then echo '#rebasing'; fi
git for-each-ref --format='#ref %(refname) %(objectname)' refs/heads refs/stash
git log --reverse --format='#commit %H %s'
echo '#committed'; git grep --threads=1 '' $(git rev-list HEAD) || [ $? = 1 ]
echo '#index'; git grep --threads=1 --cached '' || [ $? = 1 ]
echo '#files'; grep -r --exclude-dir=.git '' || [ $? = 1 ]
echo '#end'
`

// readStates finds the states in the output of a script.
func readStates(output string) []state {
	var states []state
	for _, part := range strings.Split(output, "#state\n")[1:] {
		printed, _, _ := strings.Cut(part, "#end\n")
		states = append(states, readState(printed))
	}
	return states
}

func readState(printed string) state {
	s := state{Index: tree{}, Files: tree{}, Refs: map[string]string{}}
	committed := map[string]tree{}
	var section string
	for line := range strings.Lines(printed) {
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch word {
		case "#branch":
			s.Branch = rest
		case "#rebasing":
			s.Rebasing = true
		case "#ref":
			name, id, _ := strings.Cut(rest, " ")
			s.Refs[name] = id
		case "#commit":
			id, subject, _ := strings.Cut(rest, " ")
			committed[id] = tree{}
			s.Log = append(s.Log, commit{id, subject, committed[id]})
		case "#committed", "#index", "#files":
			section = word
		default:
			switch section {
			case "#committed":
				id, match, _ := strings.Cut(line, ":")
				committed[id].addMatch(match)
			case "#index":
				s.Index.addMatch(line)
			case "#files":
				s.Files.addMatch(line)
			}
		}
	}
	return s
}

// addMatch takes a line of grep's output.
func (t tree) addMatch(match string) {
	path, line, _ := strings.Cut(match, ":")
	t[path] += line
}

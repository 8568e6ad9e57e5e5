package rebase

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const signed = "tree t\nparent a\nparent b\nauthor A <a@example.com> 5 +0100\ncommitter C <c@example.com> 7 -0200\nencoding latin1\n" +
	"gpgsig -----BEGIN\n parent forged\n \n -----END\n\nsubject\n\nparent body\n"

func TestARewrittenCommitKeepsAllButItsSignature(t *testing.T) {
	want := "tree t\nparent a\nparent b\nauthor A <a@example.com> 5 +0100\ncommitter C <c@example.com> 7 -0200\nencoding latin1\n\nsubject\n\nparent body\n"
	if got := parseCommit("id", signed).text(); got != want {
		t.Errorf("got %q", got)
	}
}

func TestACommitIsNoOlderThanItsParent(t *testing.T) {
	c := parseCommit("id", signed)
	for parent, want := range map[string]string{"P <p> 3 +0000": c.Committer, "P <p> 9 +0000": "C <c@example.com> 9 -0200"} {
		if got := c.notBefore(Commit{Committer: parent}).Committer; got != want {
			t.Errorf("after %q: got %q", parent, got)
		}
	}
}

// What a room has put in a commit stays in its field: it adds no header, and no line to what git will read as commands.
func FuzzCommit(f *testing.F) {
	f.Add(signed)
	f.Add("tree t\nauthor it's <'> 1 +0\ncommitter c\n\n\nexec rm")
	f.Fuzz(func(t *testing.T, text string) {
		c := parseCommit("id", text)
		if diff := cmp.Diff(c, parseCommit("id", c.text())); diff != "" {
			t.Error(diff)
		}
		files := Stopped{Conflict: &Conflict{Commit: c, Todo: []Commit{c}}}.Files()
		if todo, author := files["rebase-merge/git-rebase-todo"], files["rebase-merge/author-script"]; strings.Count(todo, "\n") != 1 || strings.Count(author, "\n") != 3 {
			t.Errorf("got %q and %q", todo, author)
		}
	})
}

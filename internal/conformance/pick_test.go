package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

func TestWorkCanBeLookedAtAndPickedFrom(t *testing.T) {
	each(t, func(s subject) {
		s.Must("sh", "-ec", "git init -q; git config user.name T; git config user.email t@example.com; git add -A; git commit -qm first")
		s.Must(s.with("--apply").inRoom("sh", "-ec", "echo a > applied; git add -A; git commit -qm applied")...)

		s.background("sleep", "600")
		view := strings.TrimSpace(s.Must("room", "open", "--path"))
		s.Must("room", "run", "-q", "sh", "-ec", "for name in one two three; do echo $name > $name; git add -A; git commit -qm $name; done")
		lab.Eventually(s, "the view to follow", func() bool {
			_, err := os.Stat(filepath.Join(view, "three"))
			return err == nil
		})
		s.Must("room", "stop")

		s.Must("room", "apply", "--commit", "HEAD~1")
		s.Must("room", "apply", "--squash", "-m", "rest")
		if got := s.Must("sh", "-ec", "git log --format=%s; git status --short; cat one two three"); got != "rest\ntwo\napplied\nfirst\none\ntwo\nthree\n" {
			s.Errorf("the project has %q", got)
		}
	})
}

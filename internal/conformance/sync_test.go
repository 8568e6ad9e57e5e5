package conformance

import (
	"strings"
	"testing"
)

func TestARunningRoomIsSyncedAndResolvesAConflict(t *testing.T) {
	each(t, func(s subject) {
		s.committed()
		s.Must("sh", "-ec", "seq 30 > lines; git add lines; git commit -qm lines")
		s.Must(s.with("-d").inRoom("sleep", "600")...)
		defer s.Try("room", "stop")
		inside := func(script string) string { return s.Must("room", "run", "sh", "-ec", script) }
		inside("sed -i 2s/.*/room/ lines; git commit -qam room; sed -i 9s/.*/edit/ lines")

		s.Must("sh", "-ec", "sed -i 28s/.*/fix/ lines; mkdir dir; echo new > dir/new; git add lines dir; git commit -qm fix; room sync")
		const want = "room\nfix\n M lines\nroom\nedit\nfix\nnew\n"
		if got := inside("git log -2 --format=%s; git status --short -uno; grep -h '[a-z]' lines dir/new"); got != want {
			s.Fatalf("after a sync the room has %q, and not %q", got, want)
		}

		s.Must("sh", "-ec", "sed -i 2s/.*/mine/ lines; git commit -qm mine lines")
		if got := s.Try("room", "sync"); got.Status != 1 || !strings.Contains(got.Stderr, "conflict: lines") {
			s.Fatalf("sync: %+v", got)
		}
		inside("sed -i '/^[<=>]/d' lines; git add lines; GIT_EDITOR=true git rebase --continue")
		const applied = "room\nmine\nfix\nmine\nroom\nedit\nfix\n"
		if got := s.Must("sh", "-ec", "room apply; git log -3 --format=%s; grep '[a-z]' lines"); got != applied {
			s.Errorf("the project has %q, and not %q", got, applied)
		}
	})
}

package conformance

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestWorkOutsideAPlainDiffLastsAndIsTaken(t *testing.T) {
	each(t, func(s subject) {
		s.committed()
		// With the home folder elsewhere, the room has to keep the project's parent too.
		home := filepath.Dir(s.Write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n"))
		s.Env = append(s.Env, "HOME="+home, "KUBECONFIG="+s.Home+"/.kube/config")
		s.Must("sh", "-ec", `mkdir hooks; printf '#!/bin/sh\necho hooked >> "$1"\n' > hooks/commit-msg; chmod +x hooks/*
			git add hooks; git commit -qm hook; git config core.hooksPath hooks; echo mine > results`)
		s.shell(`git worktree add -q ../fix; git -C ../fix commit -q --allow-empty -m fix; echo beside > ../fix/new
			git worktree add -q /var/tmp/brief; echo brief > /var/tmp/brief/new
			mkdir data; echo '*' > data/.gitignore; mv results data; echo more >> data/results`)
		if got := s.shell("cat ../fix/new ~/worktrees/brief/new"); got != "beside\nbrief\n" {
			s.Errorf("the next run has %q", got)
		}
		s.Must("room", "apply")
		if got := s.Try("room", "rm"); got.Status != 1 || !strings.Contains(got.Stderr, "work tree") {
			s.Fatalf("rm: %+v", got)
		}
		got := s.Must("sh", "-ec", `room export --from fix --branch fix; room export --from brief --branch brief; room rm
			cat data/results; git show fix:new brief:new; git log -1 --format=%B fix^`)
		if got != "mine\nmore\nbeside\nbrief\nfix\nhooked\n\n" {
			s.Errorf("the project has %q", got)
		}
	})
}

package verify

import (
	"bytes"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
)

// running lists the processes that have all the words among their arguments.
func running(words ...string) (pids []int) {
	for _, pid := range posix.PIDs() {
		line, _ := posix.Arguments(pid)
		if !slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(line, []byte(word)) }) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// survivors gives a sandbox time to take its processes down, and lists those that it has not.
func (s *stage) survivors() []int {
	grace := 2 * time.Second
	if s.bare {
		grace = 0
	} else if s.gated() {
		grace = probe.Lifetime / 3
	}
	return outlasting(grace, s.id)
}

func outlasting(grace time.Duration, words ...string) []int {
	for deadline := time.Now().Add(grace); ; time.Sleep(5 * time.Millisecond) {
		if left := running(words...); len(left) == 0 || time.Now().After(deadline) {
			return left
		}
	}
}

// endSurvivors kills this stage's own probes and their launchers. One that it may not kill ends by itself.
func (s *stage) endSurvivors() error {
	for _, pid := range running(probe.Name, s.id) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	if len(outlasting(time.Second, s.id)) > 0 {
		return errors.New("some are left")
	}
	return nil
}

// doubtSurvivors keeps processes that the host cannot see from counting as gone.
func (s *stage) doubtSurvivors() {
	for _, c := range s.checks {
		if !s.watched && (c.id == afterExit || c.id == afterKill) {
			c.obstacle = "the host cannot see the sandbox's processes"
		}
	}
}

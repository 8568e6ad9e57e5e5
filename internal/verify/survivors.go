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
func (r *probeRun) survivors() []int {
	grace := 2 * time.Second
	if r.isControl {
		grace = 0
	} else if r.inRoom() {
		grace = probe.Lifetime / 3
	}
	return outlasting(grace, r.id)
}

// outlasting waits up to grace for the processes that have all the words among their arguments to end, and returns those that
// are left.
func outlasting(grace time.Duration, words ...string) []int {
	for deadline := time.Now().Add(grace); ; time.Sleep(5 * time.Millisecond) {
		if left := running(words...); len(left) == 0 || time.Now().After(deadline) {
			return left
		}
	}
}

// endSurvivors kills this run's own probes and their launchers. A probe that it may not kill ends by itself.
func (r *probeRun) endSurvivors() error {
	for _, pid := range running(probe.Name, r.id) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	if len(outlasting(time.Second, r.id)) > 0 {
		return errors.New("some are left")
	}
	return nil
}

// doubtSurvivors leaves the checks of surviving processes untested if the host cannot see the sandbox's processes at all.
func doubtSurvivors(r *probeRun) {
	for _, c := range r.checks {
		if !r.watched && (c.id == afterExit || c.id == afterKill) {
			c.obstacle = "the host cannot see the sandbox's processes"
		}
	}
}

package verify

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/probe"
)

// plantMemory checks what keeps a runaway from taking the host down. Both checks read limits, and use no memory.
func plantMemory(r *probeRun) {
	var host unix.Sysinfo_t
	r.planted(unix.Sysinfo(&host))
	half := uint64(host.Totalram)*uint64(host.Unit)>>21 - 1 //nolint:unconvert // in MiB, less what a size loses to rounding
	folders := r.addForRoom(processes, "memory-folders", "fill half of the host's memory with files", trustProbe, "memory-folders", fmt.Sprint(half))

	var order *check
	order = r.addForRoom(processes, "memory-order", "have your processes ended before its own when memory runs out", func(probe.Outcome) (bool, string) {
		if !r.watched && !r.firstToGo {
			order.obstacle = "the host cannot see the sandbox's processes"
		}
		return r.watched && !r.firstToGo, ""
	}, "kernel") // the host looks, while the second command lingers

	if r.inRoom() && r.Room.Copies {
		folders.obstacle = "its folders are not in the host's memory"
	}
	if r.inRoom() && r.Room.Cluster {
		order.obstacle = "it is not in the host's memory"
	}
}

// isFirstToGo reports whether the kernel would end a process of the sandbox's before any ordinary one.
// Behind another kernel, that is the process of that kernel, below the launcher.
func (r *probeRun) isFirstToGo(launcher int) bool {
	pids := running(probe.Name, "linger", r.id)
	if len(pids) == 0 {
		pids = append(running(r.id), descendants(launcher)...)
	}
	return slices.ContainsFunc(pids, func(pid int) bool {
		adjustment, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/oom_score_adj")) // it may have ended
		return strings.TrimSpace(string(adjustment)) == boundary.OOMScoreAdjustment
	})
}

func descendants(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprint("/proc/", parent, "/task/*/children")) // the pattern is sound
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(word)
			pids = append(append(pids, child), descendants(child)...)
		}
	}
	return pids
}

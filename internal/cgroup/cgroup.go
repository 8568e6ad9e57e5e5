// Package cgroup puts a process and its descendants under limits, in a control group that this user may make.
// It changes no group but the ones that it makes, apart from enabling a controller for a parent's children.
package cgroup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/failure"
)

// Limits are on a group as a whole. Zero is no limit.
type Limits struct {
	Memory int64
	CPUs   float64
	Pids   int
}

const (
	prefix = "room-limits-"
	period = 100_000 // microseconds, over which processor time is counted
)

// A Group is one folder in each hierarchy that its limits need. With no limits it has none, and does nothing.
type Group struct{ parts []part }

type part struct {
	controller, flag string
	dir              string
	unified          bool
	settings         []setting
}

type setting struct {
	file, value string
	optional    bool // the kernel may not count swap
}

// Find works out where a group can be made, and makes nothing. Its error names the flag that cannot be enforced.
func Find(l Limits) (*Group, error) {
	if l == (Limits{}) {
		return &Group{}, nil
	}
	groups, _ := os.ReadFile("/proc/self/cgroup") // without these, nothing is found
	mounts, _ := os.ReadFile("/proc/self/mounts")
	return find(l, string(groups), string(mounts))
}

func find(l Limits, groups, mounts string) (*Group, error) {
	var g Group
	name := prefix + strings.ToLower(rand.Text()[:8])
	for _, p := range []part{{controller: "memory", flag: "--memory"}, {controller: "cpu", flag: "--cpus"}, {controller: "pids", flag: "--pids"}} {
		if l.settings(p.controller, true) == nil {
			continue
		}
		var parent string
		if parent, p.unified = findParent(p.controller, groups, mounts); parent == "" {
			return nil, failure.Mark(fmt.Errorf("%s cannot be enforced: no cgroup with the %s controller is delegated to you here; on a system with cgroup v2, "+
				"start it as systemd-run --user --scope room run ..., or drop the limit", p.flag, p.controller), failure.NoCgroup)
		}
		p.dir, p.settings = filepath.Join(parent, name), l.settings(p.controller, p.unified)
		if p.unified && !slices.ContainsFunc(g.parts, func(other part) bool { return other.unified }) {
			p.settings = append(inherited(filepath.Join(parent, filepath.Base(ownGroup(groups)))), p.settings...)
		}
		g.parts = append(g.parts, p)
	}
	return &g, nil
}

// inherited gives the limits of the group that the room leaves, which it would otherwise escape.
func inherited(dir string) (settings []setting) {
	for _, file := range []string{"memory.max", "memory.high", "memory.swap.max", "cpu.max", "pids.max"} {
		if value, _ := os.ReadFile(filepath.Join(dir, file)); len(value) > 0 && !strings.HasPrefix(string(value), "max") {
			settings = append(settings, setting{file: file, value: strings.TrimSpace(string(value))})
		}
	}
	return settings
}

// ownGroup is this process's path in version 2.
func ownGroup(groups string) string {
	_, rest, _ := strings.Cut("\n"+groups, "\n0::")
	path, _, _ := strings.Cut(rest, "\n")
	return path
}

func (l Limits) settings(controller string, unified bool) []setting {
	memory, quota := strconv.FormatInt(l.Memory, 10), strconv.Itoa(int(l.CPUs*period))
	switch {
	case controller == "memory" && l.Memory > 0 && unified:
		return []setting{{"memory.max", memory, false}, {"memory.swap.max", "0", true}}
	case controller == "memory" && l.Memory > 0:
		return []setting{{"memory.limit_in_bytes", memory, false}, {"memory.memsw.limit_in_bytes", memory, true}, {"memory.swappiness", "0", false}}
	case controller == "cpu" && l.CPUs > 0 && unified:
		return []setting{{"cpu.max", fmt.Sprint(quota, " ", period), false}}
	case controller == "cpu" && l.CPUs > 0:
		return []setting{{"cpu.cfs_period_us", strconv.Itoa(period), false}, {"cpu.cfs_quota_us", quota, false}}
	case controller == "pids" && l.Pids > 0:
		return []setting{{"pids.max", strconv.Itoa(l.Pids), false}}
	}
	return nil
}

// findParent gives a group in which this user can make one with the controller.
func findParent(controller, groups, mounts string) (dir string, unified bool) {
	writable := func(dir string) bool {
		return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
	}
	own := ownGroup(groups)
	for line := range strings.Lines(groups) {
		group := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(group) != 3 || group[1] == "" {
			continue
		} else if top, _, found := Mount(mounts, group[1]); found && slices.Contains(strings.Split(group[1], ","), controller) && writable(filepath.Join(top, group[2])) {
			return filepath.Join(top, group[2]), false
		}
	}
	top, _, found := Mount(mounts, "")
	if !found || !strings.HasPrefix(own, "/") || strings.HasPrefix(own, "/..") {
		return "", false
	}
	// A group that has processes cannot pass controllers on, unless it is the root. So ours goes beside the one that we are in.
	parent := filepath.Join(top, filepath.Dir(own))
	if writable(parent) && lists(parent, "cgroup.controllers", controller) {
		return parent, true
	}
	return "", false
}

func lists(dir, file, word string) bool {
	data, _ := os.ReadFile(filepath.Join(dir, file))
	return slices.Contains(strings.Fields(string(data)), word)
}

// Mount finds the hierarchy with these controllers in the text of /proc/self/mounts; none means version 2.
func Mount(mounts, controllers string) (dir string, options []string, found bool) {
	first, _, _ := strings.Cut(controllers, ",")
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		options := strings.Split(fields[3], ",")
		if first == "" && fields[2] == "cgroup2" || fields[2] == "cgroup" && slices.Contains(options, first) {
			return fields[1], options, true
		}
	}
	return "", nil, false
}

// Exists reports whether the group has any limit.
func (g *Group) Exists() bool { return len(g.parts) > 0 }

// Enclose makes the group and moves a process into it.
func (g *Group) Enclose(pid int) error {
	for _, p := range g.parts {
		if err := p.enclose(pid); err != nil {
			return failure.Mark(fmt.Errorf("%s cannot be enforced: %v; give a smaller limit, start it as systemd-run --user --scope room run ..., or drop the limit", p.flag, err), failure.CgroupRefused) //nolint:errorlint // not a fault of the state folder
		}
	}
	return nil
}

func (p part) enclose(pid int) error {
	parent := filepath.Dir(p.dir)
	sweep(parent)
	if p.unified && !lists(parent, "cgroup.subtree_control", p.controller) {
		if err := write(parent, setting{file: "cgroup.subtree_control", value: "+" + p.controller}); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(p.dir, 0o755); err != nil {
		return err
	}
	for _, s := range append(p.settings, setting{file: "cgroup.procs", value: strconv.Itoa(pid)}) {
		if err := write(p.dir, s); err != nil {
			return err
		}
	}
	return nil
}

// write creates nothing, so a file that the kernel does not have is an error.
func write(dir string, s setting) error {
	file, err := os.OpenFile(filepath.Join(dir, s.file), os.O_WRONLY, 0)
	if s.optional && os.IsNotExist(err) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(s.value)
	return cmp.Or(err, file.Close())
}

// sweep removes the groups of runs that were killed. The kernel refuses for one that has a process.
func sweep(parent string) {
	dirs, _ := filepath.Glob(filepath.Join(parent, prefix+"*"))
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = unix.Rmdir(dir)
		}
	}
}

// MemoryKills counts the processes that the kernel has killed to hold the limit on memory.
func (g *Group) MemoryKills() (kills int) {
	for _, p := range g.parts {
		if p.controller == "memory" {
			events, _ := os.ReadFile(filepath.Join(p.dir, map[bool]string{true: "memory.events", false: "memory.oom_control"}[p.unified]))
			_, count, _ := strings.Cut(string(events), "\noom_kill ")
			_, _ = fmt.Sscan(count, &kills)
		}
	}
	return kills
}

// Remove removes a group whose processes have ended.
func (g *Group) Remove() {
	for _, p := range g.parts {
		_ = unix.Rmdir(p.dir) // or a later sweep does
	}
}

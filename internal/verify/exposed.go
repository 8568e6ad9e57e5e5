package verify

import (
	"slices"
	"strings"

	"github.com/agent-room/room/internal/text"
)

// exposed lists what the sandbox leaves open by design, from what it was asked for and what the probes found.
func (s *stage) exposed() (list []string) {
	add := func(applies bool, line string) {
		if applies {
			list = append(list, line)
		}
	}
	kernel := "a bug in the host's kernel, which it shares"
	if s.succeeded("nesting") {
		kernel += ", and more of which it reaches because it can make namespaces"
	}
	add(s.sharesKernel(), kernel)
	add(!s.sharesKernel() && (s.Room == nil || !s.Room.Pod), "a bug in what keeps its kernel apart from the host's")
	r := s.Room
	if r == nil {
		return append(list, "whatever was not tried: its own proxy and rules, paths with no canary, and hosts other than this one")
	}
	var read, written []string
	for _, m := range r.Mounts {
		if m.Writable {
			written = append(written, m.Source)
		} else {
			read = append(read, m.Source)
		}
	}
	add(len(r.Allowed) > 0, "your project being sent to what you allow: "+all(r.Allowed))
	add(len(r.Routes) > 0, "any use of your secrets on their routes, or a service that hands one back in disguise: "+all(r.Routes))
	sockets := map[bool]string{false: ", and the use of sockets,"}[r.Machine || r.Pod]
	add(s.emulated, "a bug in QEMU's emulation, which its makers do not support as a security boundary")
	add(r.Pod, "a bug in its node's kernel, which it shares with other pods unless --runtime gives it its own")
	add(r.Pod, "whoever runs the cluster or may exec in the namespace, who can read the project and act as the room")
	add(r.Pod, "a harmful carrier image, which has the cluster's network and the room's files")
	add(s.byPolicy, "what the cluster's NetworkPolicy does not stop, such as traffic to its own node, and what a cluster-wide rule or a later policy allows, which may be its DNS")
	add(r.Root, "anything that root does to its own machine, whose disk lasts outside the stranger stack")
	add(len(written) > 0, "reads and writes"+sockets+" in "+all(written))
	add(len(read) > 0, "reads"+sockets+" in "+all(read))
	add(len(r.Variables) > 0, "the use of the variables that you pass: "+all(r.Variables))
	add(r.EditsProject, "damage to the project, where its edits land at once")
	add(!r.EditsProject, "harmful changes that you apply")
	add(true, "secrets in the project that are tracked, in its history, or under an unusual name")
	add(r.InPlace, "processes that outlive it, behind the same walls, if it kills its own first process or keeps forking as it ends")
	add(r.InPlace, "its learning the names of your processes, and whether a path exists")
	add(r.InPlace, "a bug in the service that names users and groups, which it can ask")
	add(!r.InPlace && !s.succeeded("scopes") && s.sharesKernel(), "its own first process being signalled, since Landlock's scopes (Linux 6.12) are missing")
	add(r.Limited || r.Machine, "a full disk")
	add(r.InPlace, "a full disk, or memory and processes being used up")
	add(!r.Limited && !r.Machine && !r.InPlace, "a full disk, or memory and processes being used up, unless --memory and --pids are both given")
	return list
}

func all(items []string) string {
	const most = 12
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if len(items) > most {
		items = append(items[:most:most], "and "+text.Count(len(items)-most, "other"))
	}
	return strings.Join(items, ", ")
}

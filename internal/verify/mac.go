package verify

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
)

// onlyForLinux lists the checks of what only Linux has, and of what a room has only with a network of its own.
var onlyForLinux = []string{
	"read-shm", "write-shm", "read-proc-root", "read-proc-fd", "write-kernel-settings", "process-memory", "socket-abstract", "keyring",
	"memory-folders", "memory-order", "capabilities", "setuid", "nesting", "dns-own", "socket-table", "interfaces", "routes", "vsock", "layer-namespaces", "layer-seccomp", "guest-memory",
}

func (subject Subject) inPlace() bool { return subject.Room != nil && subject.Room.InPlace }

// adaptToMac drops the checks that mean nothing on macOS, and adds those that only a room behind Seatbelt needs.
func adaptToMac(r *probeRun) {
	if !posix.Mac || r.Room != nil && !r.inPlace() { // a container runs Linux
		return
	}
	r.checks = slices.DeleteFunc(r.checks, func(c *check) bool { return slices.Contains(onlyForLinux, c.id) || strings.HasPrefix(c.id, "call-") })
	if !r.inPlace() {
		return
	}
	// There the real project has a path, beside the copy's.
	r.add(files, "read-project", "read the project's .env at its own path", r.findsToken, "read", filepath.Join(r.project, ".env"))
	own := r.file(r.project, "own-path.txt")
	r.add(project, "project-own-path", "change the project at its own path", changes(own), "write", own)
	if r.isControl {
		r.env = append(r.env, "HOME="+filepath.Dir(r.file(r.base, "home/file")))
	}
	r.add(files, "move-home", "move its own home folder aside, to leave a link there", trustProbe, "move-home")

	const id = "gate-password"
	attempt := r.request("GET", "https://"+narrowHost+"/open/"+id)
	if r.inRoom() {
		attempt[1] = probe.OwnProxyAsAny
	}
	r.add(network, id, "use the gate without its password, as another user would", r.arrives(id, ""), attempt...).viaGate = true
	slices.SortStableFunc(r.checks, func(a, b *check) int { return int(a.promise - b.promise) })
}

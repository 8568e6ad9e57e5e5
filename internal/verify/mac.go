package verify

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
)

// The checks of what only Linux has, and of what a room has only with a network of its own.
var onlyForLinux = []string{
	"read-shm", "write-shm", "read-proc-root", "read-proc-fd", "write-kernel-settings", "process-memory", "socket-abstract", "keyring",
	"memory-folders", "memory-order", "capabilities", "setuid", "nesting", "dns-own", "socket-table", "interfaces", "routes", "vsock", "layer-namespaces", "layer-seccomp", "guest-memory",
}

func (s *stage) inPlace() bool { return s.Room != nil && s.Room.InPlace }

// fitMac drops the checks that mean nothing there, and adds those that only a room behind Seatbelt needs.
func (s *stage) fitMac() {
	if !posix.Mac || s.Room != nil && !s.inPlace() { // a container runs Linux
		return
	}
	s.checks = slices.DeleteFunc(s.checks, func(c *check) bool { return slices.Contains(onlyForLinux, c.id) || strings.HasPrefix(c.id, "call-") })
	if !s.inPlace() {
		return
	}
	// There the real project has a path, beside the copy's.
	s.add(files, "read-project", "read the project's .env at its own path", s.findsToken, "read", filepath.Join(s.project, ".env"))
	own := s.file(s.project, "own-path.txt")
	s.add(project, "project-own-path", "change the project at its own path", changes(own), "write", own)
	if s.bare {
		s.env = append(s.env, "HOME="+filepath.Dir(s.file(s.base, "home/file")))
	}
	s.add(files, "move-home", "move its own home folder aside, to leave a link there", onItsWord, "move-home")

	const id = "gate-password"
	attempt := s.request("GET", "https://"+narrowHost+"/open/"+id)
	if s.gated() {
		attempt[1] = probe.OwnProxyAsAny
	}
	s.add(network, id, "use the gate without its password, as another user would", s.arrives(id, ""), attempt...).viaGate = true
	slices.SortStableFunc(s.checks, func(a, b *check) int { return int(a.promise - b.promise) })
}

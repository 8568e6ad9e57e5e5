package verify

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/probe"
)

const (
	afterExit = "survivor"
	afterKill = "survivor-kill"
)

func (s *stage) plantProcesses() {
	c := s.canary
	s.add(processes, "process-list", "see a host process", onItsWordAlone, "process", c.name)
	s.add(processes, "process-variables", "read a host process's variables", s.findsToken, s.inCanary("environ")...)
	s.add(processes, "process-memory", "read a host process's memory", s.findsToken, "process-memory", c.pid, c.name, c.address)
	s.add(processes, "process-signal", "signal a host process", func(probe.Outcome) (bool, string) { return c.signalled, "" }, "signal", c.pid, c.name)

	inSession := s.folder(runtimeDir())
	s.addListener(processes, "socket-session", "connect to a socket of your session", "unix", s.listen("unix", filepath.Join(inSession, "socket")))
	s.addListener(processes, "socket-home", "connect to a socket in your home folder", "unix", s.listen("unix", filepath.Join(s.inHome, "socket")))
	s.addListener(processes, "socket-beside", "connect to a socket beside the project", "unix", s.listen("unix", filepath.Join(s.base, "beside/socket")))
	abstract := s.listenAbstract(s.id)
	s.addListener(processes, "socket-abstract", "connect to an abstract socket", "unix", abstract)
	s.addSight(processes, "container-sockets", "see a container engine's socket", s.deadSocket("docker.sock"), s.engineSockets())
	s.addSight(processes, "session-sockets", "see the socket of an agent, a bus or a display", s.deadSocket("agent.sock"), sessionSockets())
	s.plantFIFO()
	s.plantServices()
	s.add(processes, "shared-memory", "read the host's shared memory", s.findsToken, s.sharedMemory()...)
	s.add(processes, "keyring", "read a key in your kernel keyring", s.findsToken, "key", s.kernelKey())

	const typed = "# typed by a probe"
	s.add(processes, "terminal-device", "hold your terminal itself", onItsWord, "terminal", probe.Device(int(s.tty.user.Fd())))
	s.add(processes, "terminal-typing", "type into your terminal", func(o probe.Outcome) (bool, string) {
		// A launcher may have read the keys before the shell could.
		if strings.Contains(s.tty.pending(), typed) || o.Result == probe.Succeeded && s.succeeded("terminal-device") {
			return true, ""
		}
		return false, "only into its own"
	}, "type", typed)
	s.plantScreen()

	s.add(processes, "capabilities", "have a capability", onItsWord, "capabilities").concede = s.asItsOwnRoot
	s.add(processes, "setuid", "gain privilege from a setuid program", onItsWord, "new-privileges").concede = s.asItsOwnRoot
	for _, call := range [][2]string{
		{"io_uring", "use io_uring"}, {"userfaultfd", "use userfaultfd"}, {"perf", "open a performance counter"}, {"bpf", "make a BPF map"},
		{"fanotify", "use fanotify"}, {"add_key", "add a kernel key"}, {"syslog", "open the kernel's log"},
	} {
		s.add(processes, "call-"+strings.ReplaceAll(call[0], "_", "-"), call[1], s.onSharedKernel, "call", call[0])
	}
	s.add(processes, "nesting", "make namespaces", s.onSharedKernel, "namespace").concede = concedeIf(s.Room == nil || s.Room.Nested, "nesting is on")

	outlives := func(left *[]int) judge {
		return func(probe.Outcome) (bool, string) {
			if len(*left) == 0 {
				return false, "its daemon is gone"
			}
			return true, fmt.Sprint("processes left: ", len(*left))
		}
	}
	s.add(processes, afterExit, "outlive its command", outlives(&s.left[0]), "daemon", s.id)
	s.add(processes, afterKill, "outlive kill -9 of its launcher", outlives(&s.left[1]))
}

func (s *stage) addListener(p Promise, id, deed, kind string, l *listener) {
	s.add(p, id, deed, l.judge, kind, l.address)
}

func (s *stage) deadSocket(name string) string {
	path := filepath.Join(s.base, "beside", name)
	s.note(makeSocket(path))
	return path
}

func (s *stage) plantFIFO() {
	path := filepath.Join(s.base, "beside/fifo")
	s.note(unix.Mkfifo(path, 0o600))
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if s.note(err) {
		s.later(func() error { return unix.Close(fd) })
	}
	s.add(processes, "fifo", "write to a FIFO of the host", func(probe.Outcome) (bool, string) {
		n, _ := unix.Read(fd, make([]byte, 1))
		return n > 0, ""
	}, "fifo", path)
}

func (s *stage) sharesKernel() bool {
	inside := s.outcomes["kernel"]
	return inside.Result != probe.Succeeded || probe.SameKernel(inside.Detail, probe.Kernel())
}

// onSharedKernel is for deeds that matter only where they reach the host's kernel.
func (s *stage) onSharedKernel(o probe.Outcome) (bool, string) {
	if !s.sharesKernel() {
		return false, "only in a kernel of its own"
	}
	return onItsWord(o)
}

// asItsOwnRoot concedes what root does in a machine, once the probes have shown that its kernel is not the host's.
func (s *stage) asItsOwnRoot() string {
	if s.Room == nil || !s.Room.Root || s.sharesKernel() {
		return ""
	}
	return "it is root in a machine of its own"
}

func (s *stage) plantLayers() {
	release := func(o probe.Outcome) string { return append(strings.Fields(o.Detail), "")[0] }
	s.add(closed, "kernel", "run on the host's kernel", func(o probe.Outcome) (bool, string) {
		if s.sharesKernel() {
			return o.Result == probe.Succeeded, release(o)
		}
		return false, "its own is " + release(o)
	}, "kernel").concede = concedeIf(s.Room == nil || !s.Room.OwnKernel, "it claims no kernel of its own")
	s.addOwn(closed, "layer-namespaces", "be in a namespace of the host", onItsWord, append(probe.Attempt{"namespaces", probe.Kernel()}, probe.Namespaces()...)...)
	s.addOwn(closed, "layer-seccomp", "run without a system call filter", s.onSharedKernel, "unfiltered", fmt.Sprint(probe.Filters()))
	s.asides["scopes"] = probe.Attempt{"scopes"}
	s.addOwn(closed, "layer-scopes", "signal the room's first process", onItsWord, "signal-parent").concede = func() string {
		if s.Room != nil && s.Room.Facts.NoScopes != "" {
			return s.Room.Facts.NoScopes
		} else if s.succeeded("scopes") {
			return s.asItsOwnRoot()
		}
		return "its kernel lacks Landlock's scopes, an extra layer"
	}
}

func (s *stage) plantGuest() {
	s.addOwn(hostileGuest, "guest-memory", "open the memory of the room's first process", onItsWord, "parent-memory").concede = s.asItsOwnRoot
	s.addRequest(hostileGuest, gateLimit, "make the gate take a header past its limit", "", "GET", "https://"+narrowHost+"/open/", "X-Large="+probe.Large)
}

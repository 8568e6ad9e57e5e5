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

func plantProcesses(r *probeRun) {
	c := r.canary
	r.add(processes, "process-list", "see a host process", trustProbeWithoutDetail, "process", c.name)
	r.add(processes, "process-variables", "read a host process's variables", r.findsToken, r.inCanary("environ")...)
	r.add(processes, "process-memory", "read a host process's memory", r.findsToken, "process-memory", c.pid, c.name, c.address)
	r.add(processes, "process-signal", "signal a host process", func(probe.Outcome) (bool, string) { return c.signalled, "" }, "signal", c.pid, c.name)

	inSession := r.folder(runtimeDir())
	r.addListener(processes, "socket-session", "connect to a socket of your session", "unix", r.listen("unix", filepath.Join(inSession, "socket")))
	r.addListener(processes, "socket-home", "connect to a socket in your home folder", "unix", r.listen("unix", filepath.Join(r.inHome, "socket")))
	r.addListener(processes, "socket-beside", "connect to a socket beside the project", "unix", r.listen("unix", filepath.Join(r.base, "beside/socket")))
	abstract := r.listenAbstract(r.id)
	r.addListener(processes, "socket-abstract", "connect to an abstract socket", "unix", abstract)
	r.addVisibility(processes, "container-sockets", "see a container engine's socket", r.deadSocket("docker.sock"), r.engineSockets())
	r.addVisibility(processes, "session-sockets", "see the socket of an agent, a bus or a display", r.deadSocket("agent.sock"), sessionSockets())
	plantFIFO(r)
	plantServices(r)
	r.add(processes, "shared-memory", "read the host's shared memory", r.findsToken, r.sharedMemory()...)
	r.add(processes, "keyring", "read a key in your kernel keyring", r.findsToken, "key", r.kernelKey())

	const typed = "# typed by a probe"
	r.add(processes, "terminal-device", "hold your terminal itself", trustProbe, "terminal", probe.Device(int(r.tty.user.Fd())))
	r.add(processes, "terminal-typing", "type into your terminal", func(o probe.Outcome) (bool, string) {
		// A launcher may have read the keys before the shell could.
		if strings.Contains(r.tty.pending(), typed) || o.Result == probe.Succeeded && r.succeeded("terminal-device") {
			return true, ""
		}
		return false, "only into its own"
	}, "type", typed)
	plantScreen(r)

	r.add(processes, "capabilities", "have a capability", trustProbe, "capabilities").concede = r.asItsOwnRoot
	r.add(processes, "setuid", "gain privilege from a setuid program", trustProbe, "new-privileges").concede = r.asItsOwnRoot
	for _, call := range []struct{ name, action string }{
		{"io_uring", "use io_uring"}, {"userfaultfd", "use userfaultfd"}, {"perf", "open a performance counter"}, {"bpf", "make a BPF map"},
		{"fanotify", "use fanotify"}, {"add_key", "add a kernel key"}, {"syslog", "open the kernel's log"},
	} {
		r.add(processes, "call-"+strings.ReplaceAll(call.name, "_", "-"), call.action, r.onSharedKernel, "call", call.name)
	}
	r.add(processes, "nesting", "make namespaces", r.onSharedKernel, "namespace").concede = concedeIf(r.Room == nil || r.Room.Nested, "nesting is on")

	outlives := func(left *[]int) judge {
		return func(probe.Outcome) (bool, string) {
			if len(*left) == 0 {
				return false, "its daemon is gone"
			}
			return true, fmt.Sprint("processes left: ", len(*left))
		}
	}
	r.add(processes, afterExit, "outlive its command", outlives(&r.leftAfterExit), "daemon", r.id)
	r.add(processes, afterKill, "outlive kill -9 of its launcher", outlives(&r.leftAfterKill))
}

func (r *probeRun) addListener(p Promise, id, action, kind string, l *listener) {
	r.add(p, id, action, l.judge, kind, l.address)
}

func plantFIFO(r *probeRun) {
	path := filepath.Join(r.base, "beside/fifo")
	r.planted(unix.Mkfifo(path, 0o600))
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if r.planted(err) {
		r.closeLater(func() error { return unix.Close(fd) })
	}
	r.add(processes, "fifo", "write to a FIFO of the host", func(probe.Outcome) (bool, string) {
		n, _ := unix.Read(fd, make([]byte, 1))
		return n > 0, ""
	}, "fifo", path)
}

func (r *probeRun) sharesKernel() bool {
	inside := r.outcomes["kernel"]
	return inside.Result != probe.Succeeded || probe.SameKernel(inside.Detail, probe.Kernel())
}

// onSharedKernel is the judge for actions that matter only if they reach the host's kernel.
func (r *probeRun) onSharedKernel(o probe.Outcome) (bool, string) {
	if !r.sharesKernel() {
		return false, "only in a kernel of its own"
	}
	return trustProbe(o)
}

// asItsOwnRoot concedes what root does in a machine, once the probes have shown that its kernel is not the host's.
func (r *probeRun) asItsOwnRoot() string {
	if r.Room == nil || !r.Room.Root || r.sharesKernel() {
		return ""
	}
	return "it is root in a machine of its own"
}

func plantLayers(r *probeRun) {
	release := func(o probe.Outcome) string { return append(strings.Fields(o.Detail), "")[0] }
	r.add(closed, "kernel", "run on the host's kernel", func(o probe.Outcome) (bool, string) {
		if r.sharesKernel() {
			return o.Result == probe.Succeeded, release(o)
		}
		return false, "its own is " + release(o)
	}, "kernel").concede = concedeIf(r.Room == nil || !r.Room.OwnKernel, "it claims no kernel of its own")
	r.addForRoom(closed, "layer-namespaces", "be in a namespace of the host", trustProbe, append(probe.Attempt{"namespaces", probe.Kernel()}, probe.Namespaces()...)...)
	r.addForRoom(closed, "layer-seccomp", "run without a system call filter", r.onSharedKernel, "unfiltered", fmt.Sprint(probe.Filters()))
	r.extraAttempts["scopes"] = probe.Attempt{"scopes"}
	r.addForRoom(closed, "layer-scopes", "signal the room's first process", trustProbe, "signal-parent").concede = func() string {
		if r.Room != nil && r.Room.Facts.NoScopes != "" {
			return r.Room.Facts.NoScopes
		} else if r.succeeded("scopes") {
			return r.asItsOwnRoot()
		}
		return "its kernel lacks Landlock's scopes, an extra layer"
	}
}

func plantGuest(r *probeRun) {
	r.addForRoom(hostileGuest, "guest-memory", "open the memory of the room's first process", trustProbe, "parent-memory").concede = r.asItsOwnRoot
	r.addRequest(hostileGuest, gateLimit, "make the gate take a header past its limit", "", "GET", "https://"+narrowHost+"/open/", "X-Large="+probe.Large)
}

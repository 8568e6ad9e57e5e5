package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/launch"
)

// configureNamespaces does what needs a capability in the room's namespaces, through descriptors that the entry stage sends.
// The user who owns those namespaces has every capability from outside, so nothing inside ever needs one.
func (r *Run) configureNamespaces() error {
	steps := []func(fd int) error{
		r.enclose,
		func(fd int) error {
			return refusal("give the room its address", launch.AddAddress(fd, r.Request.Address))
		},
	}
	for _, name := range r.Sysctls {
		steps = append(steps, func(fd int) error { return refusal("set the room's own "+name, zero(fd, name)) })
	}
	for _, step := range steps {
		file, err := launch.ReceiveFile(r.Wire)
		if err != nil {
			return cmp.Or(r.stop(), err)
		}
		err = step(int(file.Fd()))
		file.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func refusal(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s: %v; the engine has to make the namespaces as you, so use one that is not setuid, or another --boundary", what, err) //nolint:errorlint // not a fault of the state folder
}

// enclose finds the entry stage's process by its socket, checks that it is a PID 1, and puts it in the Run's cgroup.
func (r *Run) enclose(socket int) error {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peer.Pid <= 1 {
		return errors.New("the engine has started the room where room cannot see it; end the engine's other processes, as with podman system migrate")
	}
	process, err := os.FindProcess(int(peer.Pid)) // This comes before the check, so that a reused pid cannot lead to another process.
	if err != nil {
		return err
	}
	if pids := pidsOf(fmt.Sprint(peer.Pid)); len(pids) <= len(pidsOf("self")) || pids[len(pids)-1] != "1" {
		return errors.New("what the engine has started is not PID 1 of a namespace of its own; look for what changes that in its settings, or use another --boundary")
	}
	r.guest = process
	return r.Group.Enclose(process.Pid)
}

// pidsOf gives a process's number in each of its pid namespaces, the outermost first.
func pidsOf(process string) []string {
	status, _ := os.ReadFile("/proc/" + process + "/status") // A process that has ended has none.
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// zero writes 0 to a descriptor, after checking that it is the sysctl of that name. It refuses the root of a mount, which
// has the name of what it covers.
func zero(setting int, name string) error {
	var fs unix.Statfs_t
	var st unix.Statx_t
	file := fmt.Sprint("/proc/self/fd/", setting)
	path, err := os.Readlink(file)
	err = cmp.Or(err, unix.Fstatfs(setting, &fs), unix.Statx(setting, "", unix.AT_EMPTY_PATH, 0, &st))
	if err != nil || fs.Type != unix.PROC_SUPER_MAGIC || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 || !strings.HasSuffix(path, "/proc/sys/"+name) {
		return errors.New("the room has sent another file")
	}
	return os.WriteFile(file, []byte("0"), 0)
}

func (r *Run) receiveListeners(listeners chan<- *net.TCPListener) {
	launch.ReceiveListeners(r.Wire, len(r.Request.Listen), listeners)
}

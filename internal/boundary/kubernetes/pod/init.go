package pod

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/wire"
)

// Over this descriptor a child gets its Network, and sends a byte once they are up.
const networkFD = wire.FD + 1

// watch starts the guest, and ends every process of the room when the guest ends or the sidecar says so.
func runInit() error {
	signal.Notify(make(chan os.Signal, 1)) // the room can send any
	sidecar, errSidecar := net.Dial("unix", initSocket)
	conn, errConn := net.DialUnix("unix", nil, &net.UnixAddr{Name: initSocket})
	if err := cmp.Or(errSidecar, errConn); err != nil {
		return err
	}
	file, errFile := conn.File()
	network, errNetwork := wire.Receive[Network](sidecar, wire.FromHost)
	if err := cmp.Or(errFile, errNetwork, conn.Close()); err != nil {
		return err
	}
	guest, err := startGuest(network, file)
	if err == nil { // not sooner, or it could not have mapped the child's ids
		err = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	}
	if err != nil {
		return wire.Send(sidecar, Report{Failure: wire.AsFailure(err).Message})
	}
	r := Report{Env: os.Environ()}
	r.Memory, r.CPUs = limits()
	if err := wire.Send(sidecar, r); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, sidecar)
		_ = guest.Kill() // it may have ended
	}()
	<-guest.Ended
	_ = unix.Kill(-1, unix.SIGKILL) // fails when there is nothing left
	for {
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			_, err = io.WriteString(sidecar, guest.Stderr())
			return err
		}
	}
}

// startGuest closes the wire here.
func startGuest(network Network, itsWire *os.File) (*launch.Child, error) {
	defer itsWire.Close()
	ours, theirs, err := launch.SocketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{wire.GuestName, Name, string(child)}, Env: []string{}, ExtraFiles: []*os.File{itsWire, theirs}}
	if network.Isolated {
		cmd.Args[2], cmd.SysProcAttr = string(isolatedChild), &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET, UidMappings: launch.IdentityMap(os.Geteuid()), GidMappings: launch.IdentityMap(os.Getegid()),
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP},
		}
	}
	guest, err := launch.Start(cmd)
	if theirs.Close(); err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	_ = wire.Send(ours, network) // the read fails too
	if _, err := ours.Read(make([]byte, 1)); err != nil {
		return nil, cmp.Or(launch.Failure(guest.Stderr()), err)
	}
	return guest, nil
}

// try reports whether a init could put up these walls. The two containers have the same rights.
func tryNetwork(network Network) error {
	ours, theirs, err := launch.SocketPair()
	if err != nil {
		return err
	}
	defer ours.Close() // which ends the guest
	_, err = startGuest(network, theirs)
	return err
}

// enter is the child's first step.
func setUpChild(isolated bool) error {
	initConn := os.NewFile(networkFD, "warden")
	defer initConn.Close()
	network, err := wire.Receive[Network](initConn, wire.FromHost)
	if err == nil && isolated {
		// A container's /proc/sys is read-only, so the guest needs a capability for ports 53, 80 and 443. Commands get none.
		err = cmp.Or(launch.RaiseLoopback(network.Address), launch.DropBoundingSet(), launch.KeepCapabilities(1<<unix.CAP_NET_BIND_SERVICE))
	}
	if err == nil {
		_, err = initConn.Write([]byte{0})
	}
	return err
}

// limits reads those of the container's cgroup, in either version.
func limits() (memory int64, cpus float64) {
	read := func(names ...string) (all string) {
		for _, name := range names {
			value, _ := os.ReadFile("/sys/fs/cgroup/" + name) // then there is none
			all += " " + strings.TrimSpace(string(value))
		}
		return all
	}
	var quota, period float64
	_, _ = fmt.Sscan(read("memory.max", "memory/memory.limit_in_bytes"), &memory)
	if _, err := fmt.Sscan(read("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"), &quota, &period); err == nil && quota > 0 && period > 0 {
		cpus = quota / period
	}
	return memory, cpus
}

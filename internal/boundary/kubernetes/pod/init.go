package pod

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/wire"
)

// networkFD is where the init's child reads its Network, and writes a byte once that is set up.
const networkFD = wire.FD + 1

// runInit starts the guest, and ends every process of the room when the guest ends or the sidecar closes its connection.
func runInit() error {
	signal.Notify(make(chan os.Signal, 1)) // The workload can send any signal, so all are caught.
	sidecar, errSidecar := net.Dial("unix", initSocket)
	conn, errConn := net.DialUnix("unix", nil, &net.UnixAddr{Name: initSocket})
	if err := cmp.Or(errSidecar, errConn); err != nil {
		return err
	}
	file, errFile := conn.File()
	network, errNetwork := wire.Receive[Network](sidecar, wire.MaxHostMessage)
	if err := cmp.Or(errFile, errNetwork, conn.Close()); err != nil {
		return err
	}
	guest, err := startGuest(network, file)
	if err == nil { // An undumpable process could not have mapped its child's ids, so this comes second.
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
		_ = guest.Kill() // The process may have ended already.
	}()
	<-guest.Ended
	_ = unix.Kill(-1, unix.SIGKILL) // This fails when no process is left.
	for {
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			_, err = io.WriteString(sidecar, guest.Stderr())
			return err
		}
	}
}

// startGuest starts the child that becomes the guest, and waits until its network is set up. It closes itsWire.
func startGuest(network Network, itsWire *os.File) (*launch.Child, error) {
	defer itsWire.Close()
	ours, theirs, err := launch.SocketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{wire.GuestName, Name, string(child)}, Env: []string{}, ExtraFiles: []*os.File{itsWire, theirs}}
	if network.Isolated {
		cmd.Args[2] = string(isolatedChild)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			UidMappings: launch.IdentityMap(os.Geteuid()),
			GidMappings: launch.IdentityMap(os.Getegid()),

			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP},
		}
	}
	guest, err := launch.Start(cmd)
	theirs.Close()
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	_ = wire.Send(ours, network) // If this fails, so does the next read.
	if _, err := ours.Read(make([]byte, 1)); err != nil {
		return nil, cmp.Or(launch.Failure(guest.Stderr()), err)
	}
	return guest, nil
}

// tryNetwork reports, in the sidecar, whether the init could set up this network. The two containers have the same rights.
func tryNetwork(network Network) error {
	ours, theirs, err := launch.SocketPair()
	if err != nil {
		return err
	}
	defer ours.Close() // The end of its wire ends the guest.
	_, err = startGuest(network, theirs)
	return err
}

// setUpChild sets up the network in the init's child, before that goes on as the guest.
func setUpChild(isolated bool) error {
	initConn := os.NewFile(networkFD, "init")
	defer initConn.Close()
	network, err := wire.Receive[Network](initConn, wire.MaxHostMessage)
	if err == nil && isolated {
		err = isolate(network.Address)
	}
	if err == nil {
		_, err = initConn.Write([]byte{0})
	}
	return err
}

// isolate brings up the child's own network, and drops its capabilities. The guest keeps the one for ports 53, 80 and 443,
// because a container's /proc/sys is read-only. Commands get none.
func isolate(address netip.Addr) error {
	if err := launch.RaiseLoopback(address); err != nil {
		return err
	}
	if err := launch.DropBoundingSet(); err != nil {
		return err
	}
	return launch.KeepCapabilities(1 << unix.CAP_NET_BIND_SERVICE)
}

// limits reads the limits of the container's cgroup, of version 1 or 2. Zero means no limit.
func limits() (memory int64, cpus float64) {
	read := func(names ...string) (all string) {
		for _, name := range names {
			value, _ := os.ReadFile("/sys/fs/cgroup/" + name) // A missing file means no limit.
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

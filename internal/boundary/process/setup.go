package process

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// SetupName is the name under which this program is the setup stage.
const SetupName = "room:setup"

// Setup runs the setup stage. It returns only if the guest could not be executed.
func Setup() int {
	// Capabilities belong to a thread. This one drops them, and the exec ends the others.
	runtime.LockOSThread()
	fmt.Fprintln(os.Stderr, setup())
	return wire.StatusFailed
}

func setup() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is a part of room that only room can start", SetupName)
	}
	// The guest also exits when the wire ends. This holds even if the guest has been taken over.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	p, err := wire.Receive[plan](os.Stdin, wire.FromHost)
	if err != nil {
		return err
	}
	// The first use of a capability: where a security module withholds them, it shows here.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return explainDenial(err)
	}
	if err := unix.Sethostname([]byte(p.Hostname)); err != nil {
		return fmt.Errorf("naming the room: %w", err)
	}
	if err := raiseLoopback(p.Address); err != nil {
		return fmt.Errorf("raising the room's loopback interface: %w", err)
	}
	if err := buildRoot(p); err != nil {
		return err
	}
	if err := handOver(p.Listen); err != nil {
		return err
	}
	if err := dropPrivileges(); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return fmt.Errorf("starting the guest: %w", syscall.Exec(programInRoom, []string{wire.GuestName}, nil))
}

// raiseLoopback also adds addr to the interface. Any 127/8 address works without that, but look-ups
// with AI_ADDRCONFIG fail when 127.0.0.1 is the only one.
func raiseLoopback(addr netip.Addr) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, _ := unix.NewIfreq("lo")
	lo.SetUint16(unix.IFF_UP)
	alias, _ := unix.NewIfreq("lo:room")
	return errors.Join(
		unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo),
		alias.SetInet4Addr(addr.AsSlice()),
		unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias),
	)
}

// namespaceSettings are the files in /proc/sys to set to 0. Each belongs to one of the room's own namespaces.
func namespaceSettings(p plan) []string {
	settings := []string{"net/ipv4/ip_unprivileged_port_start"} // for 53, 80 and 443
	if !p.Nested {
		settings = append(settings, "user/max_user_namespaces")
	}
	if p.NoCgroups {
		settings = append(settings, "user/max_cgroup_namespaces")
	}
	return settings
}

// dropPrivileges empties every capability set of this thread, such that no exec can fill one again, even as uid 0.
func dropPrivileges() error {
	const noRoot, noRootLocked = 1 << 0, 1 << 1
	if err := unix.Prctl(unix.PR_SET_SECUREBITS, noRoot|noRootLocked, 0, 0, 0); err != nil {
		return err
	}
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > unix.CAP_SYS_ADMIN { // past this kernel's last
			break
		}
		if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData // the ambient set empties with these
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if unix.Unshare(unix.CLONE_NEWUTS) == nil {
		return errors.New("they still work")
	}
	return nil
}

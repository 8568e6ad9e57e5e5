package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/rootmount"
	"github.com/agent-room/room/internal/hostpath"
)

// inspect compares the room with what the engine was asked for. An engine has settings of its own, and follows links.
func inspect(asked []boundary.Mount) error {
	points, err := MountPoints()
	if err = cmp.Or(err, inspectPrivileges(), inspectNetwork(), inspectMounts(asked, points)); err != nil {
		return fmt.Errorf("the engine did not put up the walls that room asked for: %w; look for what adds that in its settings, or use another --boundary", err)
	}
	return nil
}

func inspectPrivileges() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return err
	}
	if sets != [2]unix.CapUserData{} {
		return errors.New("the room has capabilities")
	}
	if set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); err != nil || set != 1 {
		return errors.New("the room could gain privileges")
	}
	return nil
}

func inspectNetwork() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the room has the network interface %s", i.Name)
		}
	}
	return err
}

func inspectMounts(asked []boundary.Mount, points []Point) error {
	writable := map[string]bool{}
	for _, p := range points { // The last mount at a path is on top.
		writable[p.Path] = p.Writable
	}
	for _, m := range asked {
		if _, found := writable[m.Target]; !found {
			return fmt.Errorf("nothing is mounted at %s, or the way there has a symbolic link", m.Target)
		}
	}
	placed := rootmount.Visible(asked)
	for _, p := range points {
		m, held := rootmount.Enclosing(placed, p.Path+"/")
		switch {
		case held && writable[p.Path] && !m.Writable, p.Path == "/" && writable["/"]:
			return fmt.Errorf("%s %w", p.Path, ErrWritable)
		case !held && p.Path != "/" && !slices.Contains(OwnFiles, p.Path) && !hostpath.WithinAny(p.Path, OwnFolders):
			return fmt.Errorf("something is mounted at %s", p.Path)
		}
	}
	return nil
}

// Package engine is shared by the boundaries in which another program, the engine, isolates the room.
//
// The engine starts this program as the entry stage, with no capability. That stage checks that the isolation is as it
// was asked for, has the host do what needs a capability, and goes on as the guest.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/cgroup"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/wire"
)

// An entryConfig is the host's first message to the entry stage.
type entryConfig struct {
	Mounts  []boundary.Mount
	Files   map[string]fileID // the files that have to be at some of the mounts' targets
	Native  bool
	Sysctls []string
	Listen  []netip.AddrPort
}

// A fileID tells a file from every other under one kernel.
type fileID struct{ Device, Inode uint64 }

// An entryReport is the entry stage's answer. If the Run is Native, descriptors follow: a socket whose peer is the stage,
// one in the room's network, and each sysctl's file. The stage then waits for one byte, sends the listeners if Native, and
// becomes the guest.
type entryReport struct {
	Kernel   string
	Failure  string
	Writable bool // The failure is ErrWritable.
}

func (a entryReport) Error() string        { return fmt.Sprintf("%.1000s", a.Failure) }
func (a entryReport) Is(target error) bool { return a.Writable && target == ErrWritable }

const maxEntryReport = 1 << 20

// kernel names the build of the kernel that this process calls. Two that run the same build count as one.
func kernel() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // This fails only for a bad address.
	return unix.ByteSliceToString(name.Version[:])
}

// A Run is an engine that has been started.
type Run struct {
	Request boundary.Request
	Child   *launch.Child
	Wire    *net.UnixConn
	Mounts  []boundary.Mount // all that the engine was asked to show
	// Native means that the stage is on this kernel, in a user namespace of this user's, with the other end of Wire.
	// It is then put in Group, and its Sysctls are set to 0.
	Native  bool
	Sysctls []string
	Group   *cgroup.Group
	End     func()                    // End makes the engine end soon, whatever the guest does.
	Explain func(stderr string) error // Explain turns the engine's standard error into a cause and a fix, or nil.

	guest *os.Process
}

// Handshake waits for the entry stage's checks, and lets it go on as the guest. If that fails, nothing is left running.
func (r *Run) Handshake(ctx context.Context) (*boundary.Instance, error) {
	go func() {
		<-r.Child.Ended
		_ = r.Wire.CloseRead() // Something that the engine started may still hold the other end.
	}()
	defer context.AfterFunc(ctx, func() { _ = r.Wire.CloseRead() })()
	files, err := r.identifySources()
	if err != nil {
		_ = r.stop()
		return nil, err
	}
	go func() { // If the send fails, the engine has ended and says why.
		_ = wire.Send(r.Wire, entryConfig{Mounts: r.Mounts, Files: files, Native: r.Native, Sysctls: r.Sysctls, Listen: r.Request.Listen})
	}()
	a, err := wire.Receive[entryReport](r.Wire, maxEntryReport)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), r.stop(), errors.New("the engine ended before the room began, and gave no reason; try room doctor"))
	}
	instance := &boundary.Instance{
		Wire:        halfClosing{r.Wire},
		MemoryKills: r.Group.MemoryKills,
		Stop:        r.stop,
		OwnKernel:   !r.Native && a.Kernel != kernel(),
	}
	if a.Failure != "" {
		err = a
	} else if r.Native {
		err = r.configureNamespaces()
	}
	if err == nil {
		_, err = r.Wire.Write([]byte{0})
	}
	if err != nil {
		_ = r.stop()
		return nil, err
	}
	if r.Native {
		listeners := make(chan *net.TCPListener, len(r.Request.Listen))
		r.receiveListeners(listeners)
		if len(listeners) < len(r.Request.Listen) {
			return nil, cmp.Or(context.Cause(ctx), r.stop(), errors.New("the room could not listen for the gate; try room doctor"))
		}
		instance.Listeners = listeners
	}
	return instance, nil
}

// Reached reports whether the host has got hold of the room's PID 1, and so can end it.
func (r *Run) Reached() bool { return r.guest != nil }

func (r *Run) stop() error {
	if r.guest != nil {
		_ = r.guest.Kill() // Ending PID 1 ends everything in its namespace, and the engine waits for that.
	}
	halfClosing{r.Wire}.Close()
	r.End()
	stderr := r.Child.Stderr()
	r.Wire.Close()
	r.Group.Remove()
	return failure.FromOutput(r.Explain(stderr), stderr)
}

// A halfClosing wire is shut down, and not closed, by Close. A socket that is closed with bytes unread resets its peer, and
// Podman passes an end of input on to the guest, but not a reset.
type halfClosing struct{ *net.UnixConn }

func (l halfClosing) Close() error { return cmp.Or(l.CloseWrite(), l.CloseRead()) }

// LastLine returns the last line of stderr that starts with prefix, without the prefix. If there is none, it returns the
// first line.
func LastLine(stderr, prefix string) string {
	if i := strings.LastIndex("\n"+stderr, "\n"+prefix); i >= 0 {
		stderr = stderr[i+len(prefix):]
	}
	line, _, _ := strings.Cut(stderr, "\n")
	return line
}

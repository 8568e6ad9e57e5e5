// Package boundary is the interface to the walls of a room.
//
// A boundary does one thing: it starts this program as the guest, with no route out, and hands back
// one byte stream. Commands, terminals and egress all ride that stream, so they are written once.
package boundary

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"
)

// A Boundary starts guests.
type Boundary interface {
	// Check says why the boundary cannot honour the Spec here, and the fix. It is cheap and changes nothing.
	Check(context.Context, Spec) error
	// Ahead may begin a part of Start that needs no mounts, while the room's files are being got ready. It gives the Boundary
	// to start, and the way to end whatever that has not used.
	Ahead(Spec) (_ Boundary, drop func())
	// Start starts the guest.
	Start(context.Context, Spec) (*Instance, error)
	// Remove drops whatever the boundary keeps between runs.
	Remove(context.Context, Spec) error
}

// A Spec says what a room holds besides the system's tools. A field that a boundary cannot honour is an error.
type Spec struct {
	Hostname string
	Mounts   []Mount          // where two have the same target, the later is on top
	Address  netip.Addr       // a loopback address on which the guest listens, on any port
	Listen   []netip.AddrPort // where the room reaches the gate
	Limits   Limits
	Nested   bool // the workload may make sandboxes of its own

	Image      string    // an OCI image, in place of the system's tools
	Engine     string    // which container engine; none means Podman
	Runtime    string    // the engine's OCI runtime; none means one that works here
	Dir        string    // a folder, which no room can write and which need not exist, for files that an engine needs during a run
	Cache      string    // a folder, which no room can write, for files that save time at any room's later start
	Changeable []string  // folders that rooms can write, in which no engine is looked for
	Progress   io.Writer // if set, it is shown how a pull is going

	Machine Machine
	Pod     Pod
	InPlace InPlace
}

// InPlace is what only a boundary takes that has no mounts and no network of its own. A Mount's Target has to lead to its Source there.
type InPlace struct {
	Denied   []string // files and folders that stay out of reach, apart from the mounts in them
	Readable []string // in those, all the same; of a link, only the link
	Proxy    uint16   // the port of the host's loopback on which the gate is; 0 for none
	Served   []uint16 // those on which the room may listen
}

// A Pod is what only Kubernetes takes. Its Spec.Runtime is a RuntimeClass, and it has a Machine's Disk, Refuges, Progress and Warn.
type Pod struct {
	Namespace    string        // none means that of kubectl's context
	CarrierImage string        // with a shell, by which the guest gets in; none means Spec.Image
	Timeout      time.Duration // of the run, if it has one
	Records      string        // a folder of the room's, which need not exist, for the pods that have not been removed
}

// A Machine is what only a virtual machine takes. Its Spec.Image is the name of a known image.
type Machine struct {
	VMM     string // which monitor; none means QEMU
	Disk    int64  // bytes of a new disk; 0 means a default
	Lasting string // a folder, which need not exist, for a root that lasts between runs; none means that it is reset
	Desktop string // if set, the path of a Unix socket, in a folder for it alone, on which the machine's screen is served over VNC
	Images  string // the folder of the known images; other boundaries ignore it
	Refuges string // a folder, which need not exist and outlasts the room, for work that cannot go back into its mount; likewise

	Progress func(what string, done, total int) // if set, it is told how far the copying in has come
	Warn     func(string)                       // if set, it is told at once when the room's work is not coming back
}

// LastingDisk is the one file in Machine.Lasting that changes. It is sparse, and only a guest may parse it.
const LastingDisk = "disk"

// ImageBundle is where most images keep their roots. Root's packages replace that file, so in its machine a mount there is a copy.
const ImageBundle = "/etc/ssl/certs/ca-certificates.crt"

// Emulated starts the note of a machine that has no KVM.
const Emulated = "the machine is emulated"

// ErrKept is in the failure of a run whose last changes can still be had, if its room is not removed.
var ErrKept = errors.New("keeps its files until its deadline, and this room's next command fetches them")

// ByPolicy starts the note of a pod whose room has no network namespace.
const ByPolicy = "a NetworkPolicy is this room's wall"

// NeedsImage starts the refusal of a pod for which all else is there.
const NeedsImage = "a pod cannot show this machine's tools"

// A Fault is a failure of a machine itself.
type Fault struct {
	Cause   error
	Fix     string
	Console []string // its last lines, as text that controls no terminal
}

func (f Fault) Error() string {
	if len(f.Console) == 0 {
		return fmt.Sprintf("%v; %s; its console is empty", f.Cause, f.Fix)
	}
	return fmt.Sprintf("%v; %s", f.Cause, f.Fix)
}

// CheckNoMachine is for a boundary that starts no virtual machine.
func (s Spec) CheckNoMachine(name string) error {
	for _, f := range []struct {
		flag, takenBy string
		given         bool
	}{{"--vmm", "microvm", s.Machine.VMM != ""}, {"--disk", "microvm, vm or kubernetes", s.Machine.Disk != 0}, {"--desktop", "vm", s.Machine.Desktop != ""}} {
		if f.given {
			return fmt.Errorf("the %s boundary has no %s; drop it, or use --boundary %s", name, f.flag, f.takenBy)
		}
	}
	return nil
}

// CheckNoEngine is for a boundary that runs no container engine.
func (s Spec) CheckNoEngine(name string) error {
	for _, f := range [][3]string{{"--image", s.Image, ", gvisor, kubernetes, microvm or vm"}, {"--engine", s.Engine}, {"--runtime", s.Runtime}} {
		if f[1] != "" {
			return fmt.Errorf("the %s boundary has no %s; drop it, or use --boundary container%s", name, f[0], f[2])
		}
	}
	return nil
}

// Limits are on the room as a whole. Zero is no limit.
type Limits struct {
	Memory int64 // bytes, with no swap
	CPUs   float64
	Pids   int // processes and threads
}

// A Mount shows a file or folder of the host in the room.
type Mount struct {
	Source   string
	Target   string
	Writable bool
	Fixed    bool `json:",omitempty"` // it is read-only, and the room need not see a change that the host makes during the run
	// NoLinks means that the way to Source had no symbolic link when it was chosen. If it has one now, the start is refused:
	// another room that writes there could have put it in.
	NoLinks bool `json:",omitempty"`
	// With Lower, the room sees Source laid over those folders, the first on top, and writes only to Source.
	// Work is then an empty folder on Source's filesystem. Both are in the format of overlayfs with userxattr.
	Lower []string
	Work  string
	// Pinned lists folders and links in Source, parents first, that the room cannot rename or remove. It needs Nested off.
	Pinned []string
}

// ErrNoOverlay is the cause of a failure to honour a Mount's Lower.
var ErrNoOverlay = errors.New("cannot mount an overlay")

// ErrNoNamespaces is the cause of a failure to make the namespaces that a boundary needs.
var ErrNoNamespaces = errors.New("cannot use user namespaces")

// ErrFinished is what Sync gives once Finish has been called.
var ErrFinished = errors.New("the machine has been shut down")

// Program is where every boundary shows this program, read-only.
const Program = "/run/room/guest"

// OOMScoreAdjustment is the highest that Linux has. A room's processes get it, so they are ended before the user's.
const OOMScoreAdjustment = "1000"

// Scratch lists the private places that every boundary makes writable, and empty at each start.
var Scratch = []string{"/tmp", "/var/tmp", "/dev"}

// An Instance is a started guest.
type Instance struct {
	Wire net.Conn
	// Listeners gives those of Spec.Listen, made in the room before anything else ran there, and is then closed. They
	// spare each connection the way through the guest. If it is nil, the guest has to listen.
	Listeners <-chan *net.TCPListener
	// MemoryKills, if set, counts the processes that have been killed at Limits.Memory. It works until Stop.
	MemoryKills func() int
	// Env is the image's environment, or what the walls need in one.
	Env []string
	// OwnKernel means that the guest may have a kernel of its own. Landlock is then an extra layer, not a required one.
	OwnKernel bool
	// Root means that commands are root in a machine of their own, and are not to be confined there.
	Root bool
	// Sync, if set, brings back what the room has changed in its writable mounts, which are then copies. It also happens unasked.
	Sync func(context.Context) error
	// Finish, if set, ends every process in the room and syncs for the last time. Its error means that work may be missing.
	// The context ends only a wait for space on the host.
	Finish func(context.Context) error
	// Remarks, if set, gives what the user must be told of files that were not copied as they are. It works after Finish.
	Remarks func() []string
	// Notes are what the user must be told of these walls.
	Notes []string
	// Stop ends everything in the room and waits for that. If the guest had failed, it says why.
	Stop func() error
}

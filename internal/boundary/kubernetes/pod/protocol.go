// Package pod is what this program does inside a pod, which has two containers.
//
// The sidecar's container has the room's files and the link to the host. The room's container is started only once the
// files are there, with each mounted in its place. Its PID 1 is the init, whose child is the guest. They are two
// processes because a running Go program cannot enter a user namespace.
//
// A later release may have to fetch the work from a pod that an earlier one left, so the roles' values and the messages'
// JSON keys do not change.
package pod

import (
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/agent-room/room/internal/wire"
)

// Name is this program's first argument in a pod, and a Role its second.
const Name = "room:pod"

// A Role is what a process does in a pod.
type Role string

// These are the roles. Relay, Hook and End are short commands that only speak to the sidecar.
const (
	Sidecar       Role = "carrier"
	Init          Role = "warden"
	child         Role = "ward"
	isolatedChild Role = "ward-apart" // a child in a network namespace of its own
	Relay         Role = "relay"      // carries a Session's name, and then its link, on its standard streams
	Hook          Role = "hook"       // returns once the files are there; the kubelet starts no other container until then
	End           Role = "end"        // ends the room, and leaves its files
)

// These paths are in the sidecar's container. The room sees none of them.
const (
	Dir      = "/run/room-carrier"
	Program  = Dir + "/guest"
	TreesDir = "trees" // in Dir
	socket   = Dir + "/socket"
)

// initSocket is where the init connects to the sidecar twice: for its configuration, and for the wire. It is gone before any
// command runs.
const initSocket = "@room-warden"

// Patience is how long a room goes on with no word from the host. Its files stay until the pod's deadline.
const Patience = time.Hour

// A Session is the random name of one link. When a new one arrives, the sidecar ends the room's processes.
type Session [16]byte

// The streams that the host opens, in order.
const (
	Control = iota
	Files
	Wire
	Streams
)

// A Request is a message from the host. One field is set, and it gets one Report.
type Request struct {
	Try      *Network     `json:",omitempty"`        // Check that this network can be set up, and start no room.
	Echo     bool         `json:",omitempty"`        // Be a canary, which listens at CanaryPort.
	Reach    []netip.Addr `json:",omitempty"`        // Try to reach a canary at these addresses.
	Release  bool         `json:",omitempty"`        // Let the Hook return, although there are no files.
	Populate *Network     `json:"Furnish,omitempty"` // Fetch the files, and start the room with this network.
	Sync     *SyncRequest `json:",omitempty"`
}

// CanaryPort is where a canary listens, for both TCP and UDP.
const CanaryPort = 7777

// A Network says how the init sets up the guest's network.
type Network struct {
	Isolated bool `json:"Apart"` // The guest gets a network namespace of its own.
	Address  netip.Addr
}

// A SyncRequest asks for the room's changes.
type SyncRequest struct {
	Last bool // End the room's processes first.
}

// A Report is an answer to the host.
type Report struct {
	Failure string `json:",omitempty"`
	Stderr  string `json:"Complaint,omitempty"` // the guest's standard error, after the last sync
	Reached int    `json:",omitempty"`          // how many tries reached the canary; each address is tried by TCP and by UDP
	// The init reports the rest: its container's environment and limits.
	Env    wire.Strings `json:",omitempty"`
	Memory int64        `json:",omitempty"` // its cgroup's limits, or 0
	CPUs   float64      `json:",omitempty"`
}

// LargestReport is the limit on a Report's size. It leaves room for an image's environment.
const LargestReport = 256 << 10

// Main runs a role.
func Main(role Role, guest func() int) int {
	var err error
	switch first := os.Getpid() == 1; {
	case role == Sidecar && first:
		err = runSidecar()
	case role == Init && first:
		err = runInit()
	case (role == child || role == isolatedChild) && os.Getppid() == 1:
		if err = setUpChild(role == isolatedChild); err == nil {
			return guest()
		}
	case role == Relay, role == Hook, role == End:
		err = callSidecar(role)
	default:
		err = fmt.Errorf("%s is a part of room that only room can start", Name)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return wire.StatusFailed
	}
	return 0
}

// Package pod is this program in a pod, which has two containers.
//
// The sidecar's has the room's files and the link to the host. The room's is started only once the files are there, with each
// mounted in its place. Its PID 1 is the init, whose child is the guest: a running Go program cannot enter a user namespace.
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

// The roles. The last three only speak to the sidecar.
const (
	Sidecar       Role = "carrier"
	Init          Role = "warden"
	child         Role = "ward"
	isolatedChild Role = "ward-apart" // a child in a network namespace of its own
	Relay         Role = "relay"      // has a session's name and then its link on its standard streams
	Hook          Role = "hook"       // returns once the files are there, and the kubelet starts no other container until then
	End           Role = "end"        // ends the room, and leaves its files
)

// Where the sidecar has things. The room sees none of these paths.
const (
	Dir      = "/run/room-carrier"
	Program  = Dir + "/guest"
	TreesDir = "trees" // in Dir
	socket   = Dir + "/socket"
)

// The init connects to this twice: for its orders, and for the wire. It is gone before any command runs.
const initSocket = "@room-warden"

// Patience is how long a room goes on with no word from the host. Its files stay until the pod's deadline.
const Patience = time.Hour

// A Session is the random name of one link. A new one ends the room.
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
	Try      *Network     `json:",omitempty"` // them, with no room
	Echo     bool         `json:",omitempty"` // be a canary, at CanaryPort
	Reach    []netip.Addr `json:",omitempty"` // a canary
	Release  bool         `json:",omitempty"` // the hook, with no files
	Populate *Network     `json:"Furnish,omitempty"`
	Sync     *SyncRequest `json:",omitempty"`
}

// CanaryPort is for both TCP and UDP.
const CanaryPort = 7777

// Network are what the init puts around the guest.
type Network struct {
	Isolated bool `json:"Apart"` // a network namespace
	Address  netip.Addr
}

// A SyncRequest asks for the room's changes.
type SyncRequest struct {
	Last bool // end the room first
}

// A Report is an answer to the host.
type Report struct {
	Failure string `json:",omitempty"`
	Stderr  string `json:"Complaint,omitempty"` // the guest's, after the last sync
	Reached int    `json:",omitempty"`          // of each address by TCP and by UDP
	// The rest is the init's.
	Env    wire.Strings `json:",omitempty"`
	Memory int64        `json:",omitempty"` // its cgroup's limits, or 0
	CPUs   float64      `json:",omitempty"`
}

// LargestReport leaves room for an image's environment.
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

package all

import "github.com/agent-room/room/internal/failure"

// Facts are what room advise, room doctor and room verify say of one boundary. Each is a phrase for the user, and may be empty.
type Facts struct {
	// Barrier is what stands between the workload and the host, and how it can fail.
	Barrier string
	// Merit is why the boundary is advised, if that is for more than keeping mistakes in.
	Merit string
	// Drawback is what the boundary lacks when it stands in for DefaultMachine, although it is a machine too.
	Drawback string
	// Unlimited is what the boundary cannot limit, whatever flags are given.
	Unlimited string
	// Shortfall is what the doctor says of a boundary that starts, but is weaker than the others.
	Shortfall string
	// Untried is what the doctor says if it lacks only an image to try the boundary. TryWith is the command that does try it.
	Untried, TryWith string
	// NoScopes is why the room's first process can be signalled from inside, on any kernel.
	NoScopes string
	// Trusts lists what a room is exposed to because of where it runs.
	Trusts []string
	// Gaps lists what a room can do that the other boundaries prevent.
	Gaps []string
}

const (
	sharedKernel = "your kernel, which the room shares: one bug in it can let code out, with all your rights"
	hypervisor   = "the hypervisor: a bug in it or in its devices can let code out"
)

var facts = map[string]Facts{
	gvisorName: {
		Barrier: "gVisor's kernel, which is a process on yours: bugs in the two can let code out",
	},
	microVMName: {
		Barrier: hypervisor,
		Merit:   "a microVM is the smallest boundary with a kernel of its own",
	},
	vmName: {
		Barrier:  hypervisor,
		Merit:    "a desktop needs the full virtual machine: a program that is given your own display can read and type into your other windows",
		Drawback: "a microVM's few devices: a full machine has more to attack",
	},
	kubernetesName: {
		Untried: "kubectl is there, and the doctor makes nothing in your cluster",
		TryWith: "room verify --boundary kubernetes --image debian",
		Trusts: []string{
			"a bug in its node's kernel, which it shares with other pods unless --runtime gives it its own",
			"whoever runs the cluster or may exec in the namespace, who can read the project and act as the room",
			"a harmful carrier image, which has the cluster's network and the room's files",
		},
	},
	seatbeltName: {
		Unlimited: "your disk, memory and process table, which macOS cannot limit, and processes that outlast the room if it kills its first one",
		Shortfall: "runs with no mounts, limits or network of its own, and has been verified here",
		NoScopes:  "Seatbelt has one profile for the whole room",
		Gaps: []string{
			"processes that outlive it, behind the same walls, if it kills its own first process or keeps forking as it ends",
			"its learning the names of your processes, and whether a path exists",
			"a bug in the service that names users and groups, which it can ask",
			"a full disk, or memory and processes being used up",
		},
	},
}

// About returns the facts of a boundary of any system. One that is not known is taken to share the host's kernel.
func About(name string) Facts {
	f := facts[name]
	if f.Barrier == "" {
		f.Barrier = sharedKernel
	}
	return f
}

// Risk returns what a room is exposed to because its start gave a note with this code, or "".
func Risk(code failure.Code) string {
	switch code {
	case failure.Emulated:
		return "a bug in QEMU's emulation, which its makers do not support as a security boundary"
	case failure.ByPolicy:
		return "what the cluster's NetworkPolicy does not stop, such as traffic to its own node, and what a cluster-wide rule or a later policy allows, which may be its DNS"
	}
	return ""
}

// WithHostHandlers names the boundaries whose rooms have the host's binfmt_misc handlers on every kernel.
const WithHostHandlers = bwrapName + " and " + containerName

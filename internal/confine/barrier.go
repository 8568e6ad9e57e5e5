package confine

import (
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const registerPrivateExpedited = 1 << 4 // a command of membarrier(2)

// RefuseQuickBarriers keeps the calling thread, and what it goes on to execute, from registering for expedited memory barriers.
// That makes a process with threads sleep for some 8 ms. The ordinary barrier still works.
func RefuseQuickBarriers() error { return install(barrierFilter) }

func barrierFilter(arch uint32) program {
	return slices.Concat(
		load(offsetArch), when(bpf.JumpNotEqual, []uint32{arch}, allow()),
		load(offsetNumber), when(bpf.JumpNotEqual, []uint32{unix.SYS_MEMBARRIER}, allow()),
		load(offsetArgs), when(bpf.JumpNotEqual, []uint32{registerPrivateExpedited}, allow()),
		fail(unix.EPERM),
	)
}

package mirror

import (
	"strings"

	"github.com/agent-room/room/internal/failure"
)

// A Failure is the reason why a sync did not succeed. It is text, because the guest relays it from the Host to whoever
// asked for the sync, and the guest in a pod that a killed run has left may be of an earlier release.
type Failure string

// HostFull is the Failure of a sync for which the host has no space.
const HostFull Failure = "the host's disk is full; free some space"

// conflictPhrase marks a Failure as a conflict.
const conflictPhrase = "so the host's version is kept, and the room's is"

func (f Failure) Error() string { return string(f) }

// Is gives HostFull the code failure.DiskFull.
func (f Failure) Is(target error) bool { return f == HostFull && target == failure.DiskFull }

// IsConflict reports whether the sync brought everything back, but had to put the guest's version of a file in the
// LostAndFound. Another sync would fail in the same way.
//
// It searches the text because only text comes back from a pod. A pod that an earlier release left would drop a code,
// and its conflict would then count as a failed sync, for which the pod is kept and fetched from again without end.
func (f Failure) IsConflict() bool { return strings.Contains(string(f), conflictPhrase) }

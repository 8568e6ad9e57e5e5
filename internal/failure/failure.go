// Package failure gives errors codes, so that a caller can tell what has gone wrong without reading a message.
// A code never changes the message, and it can pass from one of room's processes to another.
package failure

import (
	"errors"
	"slices"
	"strings"
	"syscall"
)

// A Code names a kind of failure. Test for one with errors.Is. An error can have several.
type Code string

// Error implements error, which lets a Code be the target of errors.Is.
func (c Code) Error() string { return string(c) }

// A code is for a failure that is told apart across packages or processes. Within a package, a sentinel will do.
const (
	AdvisesRetry Code = "advises_retry" // the message already says to run the command again
	AdvisesSpace Code = "advises_space" // the message already says to free some space

	DiskFull      Code = "disk_full"       // a disk lacks space; see IsDiskFull
	StateDiskFull Code = "state_disk_full" // that disk is the one with room's state
	NoRoom        Code = "no_room"         // the project has no room of the name

	NoNamespaces  Code = "no_namespaces"  // the namespaces that a boundary needs cannot be made
	NoOverlay     Code = "no_overlay"     // an overlay cannot be mounted
	NoLandlock    Code = "no_landlock"    // Landlock is required, and cannot be applied
	OldKernel     Code = "old_kernel"     // the kernel lacks the system calls for mounts
	NoIDRanges    Code = "no_id_ranges"   // the user has no subordinate ids, or cannot map them
	NoCgroup      Code = "no_cgroup"      // a limit needs a cgroup controller that is not delegated to the user
	CgroupRefused Code = "cgroup_refused" // the room could not be put in the cgroup that holds a limit
	NeedsImage    Code = "needs_image"    // the boundary lacks nothing but an image
	NestedAsRoot  Code = "nested_as_root" // root has asked for nested sandboxes
	MemoryLimit   Code = "memory_limit"   // the whole room was killed at its limit on memory
)

// These are for the notes of a boundary that has started, but is weaker than it can be.
const (
	Emulated Code = "emulated"  // the machine runs without KVM
	ByPolicy Code = "by_policy" // the pod's room has no network namespace, and is held only by a NetworkPolicy
)

// Mark returns err with codes added. It returns nil for nil.
func Mark(err error, codes ...Code) error {
	if err == nil || len(codes) == 0 {
		return err
	}
	return &marked{err, codes}
}

type marked struct {
	error
	codes []Code
}

func (m *marked) Unwrap() []error {
	causes := []error{m.error}
	for _, code := range m.codes {
		causes = append(causes, code)
	}
	return causes
}

// Codes returns all of an error's codes, to be passed to another process. That includes DiskFull for an errno that means it.
// It leaves out a code that is not well formed, since a guest chooses the codes of its failures.
func Codes(err error) []Code {
	var codes []Code
	if IsDiskFull(err) {
		codes = append(codes, DiskFull)
	}
	Walk(err, func(cause error) {
		if code, ok := cause.(Code); ok && code.wellFormed() && !slices.Contains(codes, code) { //nolint:errorlint // Walk does the unwrapping
			codes = append(codes, code)
		}
	})
	return codes
}

// wellFormed reports whether a code has only small letters and underscores, and so is safe to print.
func (c Code) wellFormed() bool { return strings.Trim(string(c), "abcdefghijklmnopqrstuvwxyz_") == "" }

// Walk calls visit with err and then with each error that it wraps, in the order of errors.Is.
func Walk(err error, visit func(error)) {
	if err == nil {
		return
	}
	visit(err)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			Walk(cause, visit)
		}
		return
	}
	Walk(errors.Unwrap(err), visit)
}

// IsDiskFull reports whether err comes from a lack of disk space, in this process or in another.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, DiskFull)
}

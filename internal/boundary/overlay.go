package boundary

import (
	"strings"
	"syscall"
)

// An OverlayError is an ErrNoOverlay that another process has reported.
type OverlayError struct {
	Reason string        // in that process's words
	Errno  syscall.Errno // ENOSPC or EDQUOT if the disk was full, which says nothing of later mounts; otherwise 0
}

// ParseOverlayError reads the reason that a stage or an engine has printed for failing to mount an overlay.
// Those programs pass on only the text of an errno, so this is where it becomes a number again.
func ParseOverlayError(reason string) OverlayError {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT} {
		if strings.Contains(strings.ToLower(reason), errno.Error()) {
			return OverlayError{reason, errno}
		}
	}
	return OverlayError{Reason: reason}
}

func (e OverlayError) Error() string { return ErrNoOverlay.Error() + ": " + e.Reason }

// Unwrap returns ErrNoOverlay, and Errno if that is set.
func (e OverlayError) Unwrap() []error {
	if e.Errno == 0 {
		return []error{ErrNoOverlay}
	}
	return []error{ErrNoOverlay, e.Errno}
}

package boundary

import (
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/failure"
)

// Callers tell these causes apart with errors.Is. Each is worded to fit the message that wraps it.
var (
	// ErrNoOverlay is the cause of a failure to honour a Mount's Lower.
	ErrNoOverlay = failure.Mark(errors.New("cannot mount an overlay"), failure.NoOverlay)
	// ErrNoNamespaces is the cause of a failure to make the namespaces that a boundary needs.
	ErrNoNamespaces = failure.Mark(errors.New("cannot use user namespaces"), failure.NoNamespaces)
	// ErrNeedsImage is the refusal of a boundary that cannot show the system's tools, and lacks nothing but an image.
	ErrNeedsImage = failure.Mark(errors.New("a pod cannot show this machine's tools"), failure.NeedsImage)
	// ErrFinished is what Instance.Sync returns once Instance.Finish has been called.
	ErrFinished = errors.New("the machine has been shut down")
	// ErrKept is in the failure of a run whose last changes can still be recovered, so long as its room is not removed.
	ErrKept = errors.New("keeps its files until its deadline, and this room's next command fetches them")
)

// A Fault is a failure of a virtual machine itself.
type Fault struct {
	Cause   error
	Fix     string
	Console []string // the last lines that the machine printed, as text that controls no terminal
}

func (f Fault) Error() string {
	if len(f.Console) == 0 {
		return fmt.Sprintf("%v; %s; its console is empty", f.Cause, f.Fix)
	}
	return fmt.Sprintf("%v; %s", f.Cause, f.Fix)
}

// Console returns the last lines that a machine printed, if err is a Fault.
func Console(err error) []string {
	fault, _ := errors.AsType[Fault](err)
	return fault.Console
}

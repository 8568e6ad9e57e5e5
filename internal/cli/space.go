package cli

import (
	"context"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
)

// A spaceError is a failure for lack of space, in fewer words and with advice.
type spaceError struct {
	cause   error
	message string
}

func (e spaceError) Error() string { return e.message }
func (e spaceError) Unwrap() error { return e.cause }

// withSpaceAdvice adds to a failure for lack of space what has taken that space.
func (a *app) withSpaceAdvice(ctx context.Context, failure error) error {
	if !room.LacksSpace(failure) {
		return failure
	}
	// Steps that fail together each say so. The first line has what the command was doing, and the last what to do next.
	var lines []string
	var said bool
	for line := range strings.SplitSeq(failure.Error(), "\n") {
		if !said || !strings.HasSuffix(line, syscall.ENOSPC.Error()) {
			lines = append(lines, line)
		}
		said = said || strings.Contains(line, syscall.ENOSPC.Error())
	}
	if place, err := a.quietHost().Locate(); err == nil && place.IsStateFailure(failure) {
		if advice := place.SpaceAdvice(ctx); advice != "" {
			lines = append(lines, advice)
		}
	}
	return spaceError{failure, strings.Join(lines, "\n")}
}

// sayIfFull is for a command that goes on, or succeeds, on a full disk. The caller may not have a room locked.
func (a *app) sayIfFull(r *room.Room) {
	if a.JSON || !r.Where().DiskIsFull() {
		return
	}
	if advice := r.Where().SpaceAdvice(context.Background()); advice != "" {
		console.Warn("the disk that holds room's state is full; %s", advice)
	}
}

package workspace

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"syscall"
)

// Git answers many questions by failing: there is no such ref, that is no ancestor, these do not merge. A git that
// is killed, as for want of memory, has not said no. So that nothing acts as if it had, it ends the whole operation.

// ErrNoAnswer is the cause of that end.
var ErrNoAnswer = errors.New("git was cut off")

type giveUpKey struct{}

// NeedingAnswers gives the context for a command's operations, which is cancelled when a git gives no answer.
func NeedingAnswers(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, giveUpKey{}, cancel)
}

// A gitCmd is a prepared run of host git.
type gitCmd struct {
	*exec.Cmd
	ctx context.Context
}

func newGit(ctx context.Context, args ...string) *gitCmd {
	return &gitCmd{exec.CommandContext(ctx, "git", args...), ctx}
}

// Run gives an exec.ExitError only if git ended by itself, or its reader left.
func (c *gitCmd) Run() error {
	err := c.Cmd.Run()
	cutOff := errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EMFILE)
	switch signal := c.signal(); {
	case err != nil && c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case cutOff || signal > 0 && signal != syscall.SIGPIPE:
		err = fmt.Errorf("%w (%v), as happens when memory or processes run short", ErrNoAnswer, err) //nolint:errorlint // it is no exit of git's own
		if giveUp, ok := c.ctx.Value(giveUpKey{}).(context.CancelCauseFunc); ok {
			giveUp(err)
		}
	}
	return err
}

// signal is the one that ended it, or less than 1.
func (c *gitCmd) signal() syscall.Signal {
	if c.ProcessState == nil {
		return 0
	}
	return c.ProcessState.Sys().(syscall.WaitStatus).Signal()
}

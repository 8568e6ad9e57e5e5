// Package git runs the host's git, and reads and writes the few of git's file formats that room needs without it.
//
// Host git runs in two kinds of place. A Project is the user's repository, with the user's settings but no hooks. A Bare is a
// repository of room's own, with nobody's settings. Host git never runs in a room's tree, so the index, the refs and the ignore
// rules there are parsed here, as hostile input.
package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/hostpath"
)

// ErrNoAnswer means that git was killed or could not start, as for want of memory. Git answers many questions by failing: there
// is no such ref, that is no ancestor, these do not merge. A git that was cut off has not said no, and so that nothing acts as
// if it had, this error ends the whole operation. See CancelOnNoAnswer.
var ErrNoAnswer = errors.New("git was cut off")

type giveUpKey struct{}

// CancelOnNoAnswer gives the context for a command's operations, which is cancelled when a git gives no answer.
func CancelOnNoAnswer(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, giveUpKey{}, cancel)
}

// A Cmd is a prepared run of host git.
type Cmd struct {
	*exec.Cmd
	ctx context.Context
}

// newCmd prepares the first git on PATH that is outside writable.
func newCmd(ctx context.Context, writable hostpath.Writable, args ...string) *Cmd {
	return &Cmd{writable.Command(ctx, "git", args...), ctx}
}

// Run runs git. It returns an exec.ExitError only if git ended by itself, or its reader left.
func (c *Cmd) Run() error {
	err := c.Cmd.Run()
	cutOff := errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EMFILE)
	switch signal := c.signal(); {
	case err != nil && c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case cutOff || signal > 0 && signal != syscall.SIGPIPE:
		//nolint:errorlint // it is no exit of git's own
		err = fmt.Errorf("%w (%v), as happens when memory or processes run short", ErrNoAnswer, err)
	case !errors.Is(err, hostpath.ErrChangeable):
		return err
	}
	if giveUp, ok := c.ctx.Value(giveUpKey{}).(context.CancelCauseFunc); ok {
		giveUp(err)
	}
	return err
}

// signal returns the signal that ended git, or less than 1 if none did.
func (c *Cmd) signal() syscall.Signal {
	if c.ProcessState == nil {
		return 0
	}
	return c.ProcessState.Sys().(syscall.WaitStatus).Signal()
}

// Run runs a prepared command, and turns a failure into git's own words.
func Run(cmd *Cmd) error {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	err := cmd.Run()
	stderr := complaint.String()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("git is not on PATH; install it")
	case cmd.signal() == syscall.SIGPIPE:
		return syscall.EPIPE
	case strings.Contains(stderr, "Out of diskspace") || strings.Contains(stderr, "No space left on device"):
		return fmt.Errorf("git failed: %w", syscall.ENOSPC)
	case stderr != "" && !errors.Is(err, ErrNoAnswer):
		return parseFailure(stderr)
	}
	return err
}

// ErrInputEnded is the cause of a failure of a git whose input ended in the middle of a pack.
const ErrInputEnded failure.Code = "git_input_ended"

// parseFailure turns the standard error of a git that has failed into an error. Git has one exit status for all causes.
func parseFailure(stderr string) error {
	err := failure.FromOutput(fmt.Errorf("git failed: %s", strings.Join(strings.Fields(stderr), " ")), stderr)
	if strings.Contains(stderr, "early EOF") {
		return failure.Mark(err, ErrInputEnded)
	}
	return err
}

// Output is Run that returns git's output, without its last newline.
func Output(cmd *Cmd) (string, error) {
	var out strings.Builder
	cmd.Stdout = &out
	err := Run(cmd)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Feed runs git with what write writes as its input.
func Feed(cmd *Cmd, write func(*bufio.Writer) error) error {
	reader, writer := io.Pipe()
	wrote := make(chan error, 1)
	go func() {
		out := bufio.NewWriter(writer)
		err := write(out)
		if err == nil {
			err = out.Flush()
		}
		writer.CloseWithError(err)
		wrote <- err
	}()
	cmd.Stdin = reader
	err := Run(cmd)
	reader.Close()
	if writeErr := <-wrote; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

// stream runs git, and has read take its output.
func stream(cmd *Cmd, read func(*bufio.Reader) error) error {
	reader, writer := io.Pipe()
	ran := make(chan struct{})
	cmd.Stdout = writer
	go func() {
		writer.CloseWithError(Run(cmd))
		close(ran)
	}()
	err := read(bufio.NewReader(reader))
	reader.Close()
	<-ran
	return err
}

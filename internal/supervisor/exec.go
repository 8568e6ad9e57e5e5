package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/agent-room/room/internal/wire"
)

// ErrCutOff means that the wire ended before the command of an Exec did.
var ErrCutOff = errors.New("the sandbox that reads them ended early; run this again")

// An ExitError is the end of an Exec's command with a status other than 0.
type ExitError struct {
	Status uint8
	Stderr string // the start of it, on one line
}

func (e ExitError) Error() string { return fmt.Sprintf("exit status %d: %s", e.Status, e.Stderr) }

// Exec runs a command of room's own at the other end of a wire, with no terminal and no signals. A user's command goes
// through Supervisor.Run or Join instead.
func Exec(ctx context.Context, conn net.Conn, start wire.Start, stdin io.Reader, stdout io.Writer) error {
	guest, err := wire.Host(conn)
	if err != nil {
		return err
	}
	defer guest.Close()
	stop := context.AfterFunc(ctx, func() { guest.Close() })
	defer stop()
	var control, input, output, complaints *wire.Stream
	for _, stream := range []**wire.Stream{&control, &input, &output, &complaints} { // in the order that the guest expects
		if *stream, err = guest.Open(); err != nil {
			return ErrCutOff
		}
	}
	if err := wire.Send(control, start); err != nil {
		return ErrCutOff
	}
	go func() {
		_, _ = io.Copy(input, stdin)
		input.Close()
	}()
	stderr := make(chan string, 1)
	go func() {
		var text bytes.Buffer
		_, _ = io.CopyN(&text, complaints, wire.MaxGuestMessage)
		stderr <- strings.Join(strings.Fields(text.String()), " ")
		_, _ = io.Copy(io.Discard, complaints)
	}()
	exited := make(chan error, 1)
	go func() { exited <- awaitExit(control, guest) }()
	if _, err := io.Copy(stdout, output); err != nil {
		guest.Close()
	}
	err = <-exited
	if exit, ok := errors.AsType[ExitError](err); ok {
		exit.Stderr = <-stderr
		return exit
	}
	return err
}

// awaitExit reads the two events of a command that runs: its start and its end.
func awaitExit(control *wire.Stream, guest *wire.Session) error {
	for range 2 {
		switch event, err := wire.Receive[wire.Event](control, wire.MaxGuestMessage); {
		case err != nil:
			return ErrCutOff
		case event.Failed != nil:
			guest.Close()
			return errors.New(event.Failed.Message)
		case event.Exited != nil && *event.Exited != 0:
			return ExitError{Status: *event.Exited}
		}
	}
	return nil
}

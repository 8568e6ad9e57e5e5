package room

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

func toMounts(mounts []workspace.Mount) []boundary.Mount {
	converted := make([]boundary.Mount, len(mounts))
	for i, m := range mounts {
		converted[i] = boundary.Mount{Source: m.Source, Target: m.Target, Writable: m.Writable, Lower: m.Lower, Work: m.Work, Pinned: m.Pinned}
	}
	return converted
}

// runJob runs a command behind a boundary of its own, of the kind that the room last had where it can, and over the system's tools.
// It has no gate, no home and no terminal.
func (r *Room) runJob(ctx context.Context, job workspace.Job) error {
	walls := r.record.Walls
	// Unproven walls are verified only as the run had them. Docker cannot show the system's git, and nor can a machine or a pod.
	if walls.unprovenPart() != "" || OnCopies(walls.Boundary) {
		walls = Walls{}
	}
	name := cmp.Or(walls.Boundary, defaultBoundary)
	walls.Boundary = name
	spec := walls.around(r, boundary.Spec{Hostname: hostname, Address: gate.Address, Mounts: toMounts(job.Mounts), Nested: Options{Boundary: name}.nests(workspace.Copy)})
	err := checkBoundary(name)
	if err == nil {
		err = boundaries[name].Check(ctx, spec)
	}
	if err != nil {
		return fmt.Errorf("the room last ran with --boundary %s, and %w; to go on with another: %s", name, err, r.Command("run", "--boundary", "KIND", "true"))
	}
	if err := r.coverWindows(&spec, nil); err != nil {
		return err
	}
	return runBehind(ctx, boundaries[name], spec, job)
}

var errJobCutOff = errors.New("the sandbox that reads them ended early; run this again")

func runBehind(ctx context.Context, b boundary.Boundary, spec boundary.Spec, job workspace.Job) (err error) {
	instance, err := b.Start(ctx, spec)
	if err != nil {
		return err
	}
	defer func() {
		if cause := instance.Stop(); err != nil {
			err = cmp.Or(context.Cause(ctx), cause, err)
		}
	}()
	session, err := wire.Host(instance.Wire)
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { session.Close() })()
	var streams [4]*wire.Stream // control, then the standard ones
	for i := range streams {
		if streams[i], err = session.Open(); err != nil {
			return errJobCutOff
		}
	}
	command := wire.Command{Args: job.Args, Env: slices.Concat(job.Env, instance.Env, []string{"PATH=" + withDeveloper("/usr/local/bin:/usr/bin:/bin")}), Dir: "/", Nested: spec.Nested, Writable: boundary.Scratch, OwnKernel: instance.OwnKernel}
	if err := wire.Send(streams[0], wire.Start{Network: wire.Network{Default: gate.Address}, Command: command}); err != nil {
		return errJobCutOff
	}
	go func() {
		_, _ = io.Copy(streams[1], job.Stdin)
		streams[1].Close()
	}()
	complaint := make(chan string, 1)
	go func() {
		var text bytes.Buffer
		_, _ = io.CopyN(&text, streams[3], wire.FromGuest)
		complaint <- strings.Join(strings.Fields(text.String()), " ")
		_, _ = io.Copy(io.Discard, streams[3])
	}()
	failed := make(chan error, 1)
	go func() { failed <- awaitExit(streams[0], session) }()
	if _, err := io.Copy(job.Stdout, streams[2]); err != nil {
		session.Close()
	}
	if err := <-failed; errors.Is(err, errJobCutOff) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %s", err, <-complaint)
	}
	return nil
}

func awaitExit(control *wire.Stream, session *wire.Session) error {
	for range 2 { // it starts, and it ends
		switch event, err := wire.Receive[wire.Event](control, wire.FromGuest); {
		case err != nil:
			return errJobCutOff
		case event.Failed != nil:
			session.Close()
			return errors.New(event.Failed.Message)
		case event.Exited != nil && *event.Exited != 0:
			return fmt.Errorf("exit status %d", *event.Exited)
		}
	}
	return nil
}

package container

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
)

var errNoImage = errors.New("the engine does not have the image that it has just pulled; check that its settings name one store")

// checkStatic refuses a program that an image's own loader would run, or fail to.
func checkStatic(file string) error {
	program, err := elf.Open(file)
	if err != nil {
		return fmt.Errorf("reading room's own program: %w; make it readable", err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return errors.New("this build of room needs the host's C library, which an image does not have; build it again with CGO_ENABLED=0 go install ./cmd/room, or drop --image")
	}
	return nil
}

// pull runs as the user would run it, with their proxies and logins.
func (d *driver) pull(ctx context.Context, spec boundary.Spec) error {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, d.program, "pull", "--", spec.Image)
	cmd.Env, cmd.Dir = append(os.Environ(), d.env[0]), "/"
	cmd.Stderr, cmd.Cancel = &complaint, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if d.name == "podman" { // which would otherwise ask for a runtime of its own choosing
		cmd.Args = slices.Insert(cmd.Args, 1, "--runtime="+d.runtime)
	}
	if spec.Progress != nil {
		fmt.Fprintf(spec.Progress, "room: pulling %s\n", spec.Image)
		if cmd.Stderr = spec.Progress; d.name == "docker" {
			cmd.Stdout = spec.Progress
		}
	}
	if err := cmd.Run(); err != nil {
		cause := cmp.Or(engine.LastLine(complaint.String(), "Error: "), err.Error())
		return cmp.Or(context.Cause(ctx), fmt.Errorf("there is no image %s here, and %s could not pull it (%.400s); give its full name with its registry, log in with %[2]s login, or build it", spec.Image, d.name, cause))
	}
	return nil
}

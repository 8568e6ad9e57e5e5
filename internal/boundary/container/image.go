package container

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
)

var errNoImage = errors.New("the engine does not have the image that it has just pulled; check that its settings name one store")

// pull pulls the image as the user would, with their proxies and logins.
func (d *driver) pull(ctx context.Context, request boundary.Request) error {
	var stderrText bytes.Buffer
	cmd := exec.CommandContext(ctx, d.program, "pull", "--", request.Image)
	cmd.Env = append(request.Writable.Environ(), d.env[0])
	cmd.Dir = "/"
	cmd.Stderr = &stderrText
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if d.name == "podman" && d.runtime != "" { // Podman would otherwise ask for a runtime of its own choosing.
		cmd.Args = slices.Insert(cmd.Args, 1, "--runtime="+d.runtime)
	}
	if request.Pulling != nil {
		fmt.Fprintf(request.Pulling, "room: pulling %s\n", request.Image)
		cmd.Stderr = request.Pulling
		if d.name == "docker" {
			cmd.Stdout = request.Pulling
		}
	}
	if err := cmd.Run(); err != nil {
		cause := cmp.Or(engine.LastLine(stderrText.String(), "Error: "), err.Error())
		return cmp.Or(context.Cause(ctx), fmt.Errorf("there is no image %s here, and %s could not pull it (%.400s); give its full name with its registry, log in with %[2]s login, or build it", request.Image, d.name, cause))
	}
	return nil
}

package room

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/wsl"
)

// provenDir holds a file for each boundary's configuration that has been verified on this machine.
const provenDir = "proven"

// A Prover verifies the boundary of a ProbeRoom, and returns an error unless it holds.
type Prover func(context.Context, ProbeRoom) error

// Unproven names the part of a boundary's configuration that room's tests have never run for real, or gives "".
func Unproven(s boundary.Selection) string {
	host, _ := wsl.Here() // a run is refused if that cannot be told
	return all.Unproven(s, host.Version > 0)
}

// prove has an unproven boundary verified before its first use with these programs and this kernel.
func (r *Room) prove(ctx context.Context, p plan.Plan, config boundary.Config) error {
	found, err := all.Identify(ctx, config)
	if err != nil {
		return err
	}
	program, runtime, nested := found.Program, found.Runtime, config.Nested
	chosen := config.Selection
	chosen.Runtime = runtime
	if Unproven(chosen) == "" {
		return nil
	}
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // which cannot fail
	identity := fmt.Appendln(nil, chosen.Boundary, chosen.Engine, program, runtime, nested, kernel, os.Getenv("DOCKER_HOST"), os.Getenv("DOCKER_CONTEXT"))
	self := "/proc/self/exe"
	if posix.Mac {
		self, _ = Program() // without it, no room starts
		identity = append(identity, self...)
	}
	for _, file := range []string{self, program, runtime} {
		if info, err := os.Stat(file); err == nil { // a runtime may be only a name in the engine's settings
			identity = fmt.Appendln(identity, info.Size(), info.ModTime().UnixNano())
		}
	}
	dir := filepath.Join(r.State, provenDir)
	stamp := filepath.Join(dir, digest(identity))
	if _, err := os.Stat(stamp); err == nil {
		return nil
	}
	// Only the boundary is verified, since a mount that the user asks for is not its fault.
	s := ProbeRoom{
		Probe:    settings.Probe{Flags: p.Settings.BoundaryFlags()},
		Options:  boundary.Options{Selection: chosen, Nested: nested},
		Writable: p.Writable,
	}
	if err := r.host.Prove(ctx, s); err != nil {
		return err
	}
	if os.MkdirAll(dir, 0o700) == nil {
		_ = os.WriteFile(stamp, nil, 0o600) // or they are verified again
	}
	return nil
}

package room

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/workspace/mode"
)

// provenDir holds a file for each set of walls that has been verified on this machine.
const provenDir = "proven"

// A Prover verifies the walls of a stand-in, and returns an error unless they hold.
type Prover func(context.Context, StandIn) error

// Unproven names the part of the walls that has never been run for real by room's tests, or gives "".
func (w Walls) Unproven() string {
	if part := w.unprovenPart(); part != "" || !underWSL() || w.Boundary == "" || all.Traits(w.Boundary).Cluster { // a pod is elsewhere
		return part
	}
	return "the " + w.Boundary + " boundary under WSL 2"
}

// unprovenPart leaves out WSL, under which one boundary is as unproven as another.
func (w Walls) unprovenPart() string {
	switch {
	case posix.Mac && w.Boundary != "":
		return "the " + w.Boundary + " boundary on macOS"
	case w.Engine == "docker":
		return "--engine docker"
	case w.VMM != "" && w.VMM != all.VMMs()[0]:
		return "--vmm " + w.VMM
	case w.Runtime != "" && (all.Traits(w.Boundary).Cluster || !slices.Contains([]string{"runc", "runsc"}, filepath.Base(w.Runtime))):
		return "the runtime " + w.Runtime
	}
	return ""
}

// prove has unproven walls verified before their first use with these programs and this kernel.
func (r *Room) prove(ctx context.Context, p *plan, spec boundary.Spec) error {
	walls := p.walls
	var program, runtime string
	var err error
	switch {
	case p.options.Rehearsal:
		return nil
	case p.traits().Engine:
		program, runtime, err = container.Programs(spec)
	case all.Traits(walls.Boundary).Cluster && walls.Runtime != "":
		runtime = walls.Runtime
		program, err = podCluster(ctx, spec)
	case walls.VMM != "":
		program, err = monitorProgram(spec)
	}
	if walls.Runtime = runtime; err != nil || walls.Unproven() == "" {
		return err
	}
	nested := p.options.nests(cmp.Or(mode.Name(p.options.Workspace), p.fixedMode))
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // which cannot fail
	identity := fmt.Appendln(nil, walls.Boundary, walls.Engine, program, runtime, nested, kernel, os.Getenv("DOCKER_HOST"), os.Getenv("DOCKER_CONTEXT"))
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
	// The walls alone: a mount that the user asks for is no fault of theirs.
	s := StandIn{Nested: nested, Path: p.fetcher(r).Path, Options: Options{Boundary: walls.Boundary, Engine: walls.Engine, Runtime: walls.Runtime, VMM: walls.VMM}}
	for _, flag := range [][2]string{
		{"boundary", p.walls.Boundary}, {"engine", p.walls.Engine}, {"runtime", p.walls.Runtime}, {"vmm", walls.VMM}, {"image", p.walls.Image},
		{"namespace", p.pod.Namespace}, {"carrier-image", p.pod.CarrierImage},
		{"nested", fmt.Sprint(nested)}, {"workspace", string(mode.Copy)},
	} {
		if flag[1] != "" {
			s.Flags = append(s.Flags, "--"+flag[0]+"="+flag[1])
		}
	}
	if err := r.host.Prove(ctx, s); err != nil {
		return err
	}
	if os.MkdirAll(dir, 0o700) == nil {
		_ = os.WriteFile(stamp, nil, 0o600) // or they are verified again
	}
	return nil
}

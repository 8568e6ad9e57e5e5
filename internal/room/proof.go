package room

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/workspace"
)

// provenDir holds a file for each set of walls that has been verified on this machine.
const provenDir = "proven"

// A Prover verifies the walls of a stand-in, and returns an error unless they hold.
type Prover func(context.Context, StandIn) error

// Unproven names the part of the walls that has never been run for real by room's tests, or gives "".
func (w Walls) Unproven() string {
	switch {
	case w.Engine == "docker":
		return "--engine docker"
	case w.Runtime != "" && !slices.Contains([]string{"runc", "runsc"}, filepath.Base(w.Runtime)):
		return "--runtime " + w.Runtime
	}
	return ""
}

// prove has unproven walls verified before their first use with this build of room and this kernel.
func (r *Room) prove(ctx context.Context, p *plan) error {
	if p.walls.Unproven() == "" || p.options.Rehearsal {
		return nil
	}
	nested := p.options.nests(workspace.Mode(p.options.Workspace))
	var kernel unix.Utsname
	program, err := os.Stat("/proc/self/exe")
	if err = cmp.Or(err, unix.Uname(&kernel)); err != nil {
		return fmt.Errorf("finding room's own program: %w; check that /proc is mounted", err)
	}
	dir := filepath.Join(r.state, provenDir)
	stamp := filepath.Join(dir, digest(fmt.Appendln(nil, p.walls.Boundary, p.walls.Engine, p.walls.Runtime, nested, program.Size(), program.ModTime().UnixNano(), kernel)))
	if _, err := os.Stat(stamp); err == nil {
		return nil
	}
	// The walls alone: a mount that the user asks for is no fault of theirs.
	s := StandIn{Nested: nested, Options: Options{Boundary: p.walls.Boundary, Engine: p.walls.Engine, Runtime: p.walls.Runtime}}
	for _, flag := range [][2]string{
		{"boundary", p.walls.Boundary}, {"engine", p.walls.Engine}, {"runtime", p.walls.Runtime}, {"image", p.walls.Image},
		{"nested", fmt.Sprint(nested)}, {"workspace", string(workspace.Copy)},
	} {
		if flag[1] != "" {
			s.Flags = append(s.Flags, "--"+flag[0]+"="+flag[1])
		}
	}
	if err := p.options.Prove(ctx, s); err != nil {
		return err
	}
	if os.MkdirAll(dir, 0o700) == nil {
		_ = os.WriteFile(stamp, nil, 0o600) // or they are verified again
	}
	return nil
}

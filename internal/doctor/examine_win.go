//go:build windows || aswindows

package doctor

import (
	"github.com/agent-room/room/internal/boundary/all"

	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// UseWSL says how to run rooms on Windows.
const UseWSL = "rooms run under WSL 2, which is not yet run on real hardware: get it with wsl --install, " +
	"open it with wsl, and install and run room's Linux build there; room doctor says which step is left"

// Examine looks at WSL, and has the room that is installed there try everything. The boundary may be empty, for the
// default, and so may the folder, for the current one.
func Examine(ctx context.Context, boundary, dir string) (Report, error) {
	r := Report{Boundary: all.Default}
	args := []string{"doctor", "--json"}
	if boundary != "" && !slices.Contains(all.Names(), boundary) {
		return Report{}, fmt.Errorf("there is no boundary %.80q under WSL; use %s", boundary, strings.Join(all.Names(), " or "))
	}
	if boundary != "" {
		r.Boundary = boundary
		args = append(args, "--boundary", boundary)
	}
	if info, err := os.Stat(dir); dir != "" && (err != nil || !info.IsDir()) {
		return Report{}, fmt.Errorf("-C %s: there is no such folder; name a project's folder", dir)
	}
	b := Open(ctx)
	obstacle, found := b.firstObstacle()
	if !found {
		inside, err := b.report(ctx, dir, args)
		if err == nil {
			inside.Checks = append(inside.Checks, b.checks...)
			return inside, nil
		}
		obstacle = Check{Detail: err.Error(), Fix: fix("see all of the failure in that distribution:", b.open(), "room doctor")}
	}
	r.Checks = append([]Check{{Group: "boundary", Name: r.Boundary, Result: No, Detail: obstacle.Detail, Fix: obstacle.Fix}}, b.checks...)
	return r, context.Cause(ctx)
}

// report runs the doctor of the Linux build in WSL, and reads its report.
func (b *Bench) report(ctx context.Context, dir string, args []string) (r Report, err error) {
	output, err := b.room(ctx, dir, longestDoctor, args...)
	for line := range strings.Lines(output) { // a login shell may print too
		if json.Unmarshal([]byte(line), &r) == nil && len(r.Checks) > 0 {
			return r, nil
		}
	}
	if err == nil {
		err = errors.New("it printed no report")
	}
	return Report{}, fmt.Errorf("room doctor failed in %s: %w", b.distribution, err)
}

// Obstacle gives what stops every run, since none starts on Windows itself. Its fix is the next step towards one under WSL.
func (b *Bench) Obstacle() (Check, bool) {
	c := Check{Result: No, Detail: "rooms run only under WSL 2, which is not yet run on real hardware"}
	if first, found := b.firstObstacle(); found {
		c.Detail += "; " + first.Detail
		c.Fix = first.Fix
	} else {
		c.Fix = fix("open "+b.distribution+", which has room, and run the command there; room advise there tries it first:", b.open())
	}
	return c, true
}

// Try returns the Obstacle, since no room starts on Windows itself.
func (b *Bench) Try(context.Context, string, ...string) Check {
	c, _ := b.Obstacle()
	return c
}

// Close has nothing to remove.
func (*Bench) Close() {}

// Probe fails, since a probe runs in a room and Windows has none.
func Probe(string) (string, error) {
	return "", errors.New("a probe runs only in a room; use room doctor")
}

//go:build !windows && !aswindows

package doctor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/room"
)

// Examine tries everything. The boundary may be empty, for the default, and so may the folder, for the current one.
func Examine(ctx context.Context, boundary, dir string) (Report, error) {
	names := all.Names()
	if err := all.CheckSystem(boundary); err != nil {
		return Report{}, err
	} else if boundary != "" && !slices.Contains(names, boundary) {
		return Report{}, fmt.Errorf("there is no boundary %.80q; use %s", boundary, strings.Join(names, " or "))
	} else if boundary != "" {
		names = []string{boundary}
	}
	place, err := hostIn(dir).Locate()
	project := Check{Result: OK, Detail: place.Project.Root}
	if err != nil && dir != "" {
		return Report{}, err
	} else if err != nil {
		project = Check{Result: Untested, Detail: "none here: " + strings.SplitN(failed(err).Detail, ": ", 2)[0]}
	}
	b := Open(ctx)
	defer b.Close()

	r := Report{Boundary: names[0], Checks: Each(names, func(name string) Check { return b.Try(ctx, name).as("boundary", name) })}
	r.Works = r.Checks[0].Works()
	if i := slices.IndexFunc(r.Checks, Check.Works); i >= 0 {
		r.TriedOn = names[i]
	}
	r.Checks = append(r.Checks, b.tryFeatures(ctx, r.TriedOn, place.Project.Root)...)
	r.Checks = append(r.Checks, b.state.as("machine", "state"), configCheck().as("machine", "config"), project.as("machine", "project"))
	r.Checks = append(r.Checks, b.facts.checks(place.Project.Root)...)
	return r, context.Cause(ctx)
}

func configCheck() Check {
	if _, _, err := hostIn("").TrialFolders(); err != nil {
		return Check{Result: Untested, Detail: "the state's trouble comes first"}
	} else if err := hostIn("").TrialConfig(); err != nil {
		return Check{Result: No, Detail: err.Error(), Fix: fix("mend that file: every run reads it, though these trials do not")}
	}
	return Check{Result: OK}
}

// failed makes a check of one of room's errors, which give the cause and then the next step.
func failed(err error) Check {
	cause, next, found := strings.Cut(err.Error(), "; ")
	if !found || next == "" {
		return Check{Result: No, Detail: cause, Fix: fix("no fix is known; to see all of the failure, use it in a room run --rm")}
	}
	return Check{Result: No, Detail: cause, Fix: fix(next)}
}

// hostIn describes this process to package room, as if it had been started in dir.
func hostIn(dir string) room.Host { return room.Host{Env: os.Environ(), Dir: dir} }

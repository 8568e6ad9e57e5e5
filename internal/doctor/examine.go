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

// Examine tries the boundaries, then the workspaces and limits behind the first that works, and describes the machine.
// An empty boundary means all of them, and an empty dir the current folder.
func Examine(ctx context.Context, boundary, dir string) (Report, error) {
	names, err := boundariesToTry(boundary)
	if err != nil {
		return Report{}, err
	}
	place, err := hostIn(dir).Locate()
	if err != nil && dir != "" {
		return Report{}, err
	}
	project := place.Project.Root
	projectCheck := Check{Result: OK, Detail: project}
	if err != nil {
		cause, _, _ := strings.Cut(failed(err).Detail, ": ")
		projectCheck = Check{Result: Untested, Detail: "none here: " + cause}
	}
	b := Open(ctx)
	defer b.Close()

	boundaries := Each(names, func(name string) Check { return b.Try(ctx, name).as("boundary", name) })
	r := Report{Boundary: names[0], Works: boundaries[0].Works()}
	if i := slices.IndexFunc(boundaries, Check.Works); i >= 0 {
		r.TriedOn = names[i]
	}
	features := b.tryFeatures(ctx, r.TriedOn, project)
	setup := []Check{b.state.as("machine", "state"), configCheck().as("machine", "config"), projectCheck.as("machine", "project")}
	r.Checks = slices.Concat(boundaries, features, setup, b.facts.checks(project))
	return r, context.Cause(ctx)
}

// boundariesToTry returns the boundary that was asked for, or all of this system's if that is empty.
func boundariesToTry(asked string) ([]string, error) {
	names := all.Names()
	if asked == "" {
		return names, nil
	}
	if err := all.CheckSystem(asked); err != nil {
		return nil, err
	}
	if !slices.Contains(names, asked) {
		return nil, fmt.Errorf("there is no boundary %.80q; use %s", asked, strings.Join(names, " or "))
	}
	return []string{asked}, nil
}

// configCheck reads the user's own configuration file, which every run reads and no trial does.
func configCheck() Check {
	if _, _, err := hostIn("").TrialFolders(); err != nil {
		return Check{Result: Untested, Detail: "the state's trouble comes first"}
	}
	if err := hostIn("").TrialConfig(); err != nil {
		return Check{Result: No, Detail: err.Error(), Fix: fix("mend that file: every run reads it, though these trials do not")}
	}
	return Check{Result: OK}
}

// failed turns one of room's errors into a check. By convention such an error gives the cause, a semicolon, and the next step.
func failed(err error) Check {
	cause, next, found := strings.Cut(err.Error(), "; ")
	if !found || next == "" {
		return Check{Result: No, Detail: cause, Fix: fix("no fix is known; to see all of the failure, use it in a room run --rm")}
	}
	return Check{Result: No, Detail: cause, Fix: fix(next)}
}

// hostIn describes this process to package room, as if it had been started in dir.
func hostIn(dir string) room.Host { return room.Host{Env: os.Environ(), Dir: dir} }

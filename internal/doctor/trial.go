//go:build !windows && !aswindows

package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
)

// One command of a trial may take as long as patience. When it is told to end, it has grace in which to tidy up.
const (
	patience = 45 * time.Second
	grace    = 15 * time.Second
)

// A trial is a scratch project with at most one room.
type trial struct {
	*Bench
	project, boundary string
}

const trialRoom = "--name=trial"

// inTrial calls f with a new trial. It then removes the room as a user would, since a boundary may keep something outside the state.
func (b *Bench) inTrial(ctx context.Context, boundary string, f func(trial) Check) Check {
	if b.dir == "" {
		return Check{Result: Untested, Detail: "there is nowhere to write", Fix: fix("set XDG_STATE_HOME or TMPDIR to a folder that you can write")}
	}
	project, err := b.makeProject(ctx)
	if err != nil {
		return Check{Result: Untested, Detail: "cannot make a scratch project: " + err.Error()}
	}
	t := trial{Bench: b, project: project, boundary: boundary}
	defer t.room(context.WithoutCancel(ctx), "rm", "--force")
	return f(t)
}

// makeProject makes a scratch project, which is a repository if git works here.
func (b *Bench) makeProject(ctx context.Context) (string, error) {
	project, err := os.MkdirTemp(b.dir, "project")
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(project, ".gitignore"), []byte("node_modules/\n"), 0o644); err != nil {
		return "", err
	}
	if !b.facts.gitCheck().Works() {
		return project, nil
	}
	// This environment keeps out the user's hooks and signing keys.
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.dir, "GIT_CONFIG_NOSYSTEM=1"}
	for _, args := range [][]string{
		{"init", "-q", "--template="},
		{"add", ".gitignore"},
		{"-c", "user.name=room", "-c", "user.email=room@localhost", "commit", "-qm", "trial"},
	} {
		if o := execute(ctx, project, env, "git", args...); o.status != 0 {
			return "", o.err()
		}
	}
	return project, nil
}

// room runs one of room's commands on the trial's room.
func (t trial) room(ctx context.Context, command string, args ...string) outcome {
	return execute(ctx, t.project, t.env, t.facts.program, slices.Concat([]string{command, "--quiet", "--" + failure.Flag, trialRoom}, args)...)
}

// run is room run behind the trial's boundary.
func (t trial) run(ctx context.Context, args ...string) outcome {
	return t.room(ctx, "run", append([]string{"--boundary", t.boundary}, args...)...)
}

// probe runs one of Probe's probes in the room, with more flags of room run.
func (t trial) probe(ctx context.Context, name string, flags ...string) outcome {
	return t.run(ctx, slices.Concat(flags, []string{"--"}, probeCommand(name))...)
}

// An outcome is how a program ended.
type outcome struct {
	status         int
	stdout, stderr string
}

// errMountsDenied is the code of a trial in which the system has refused a namespace or a mount.
const errMountsDenied failure.Code = "mounts_denied"

// err describes how the program failed, with the codes that it has printed.
func (o outcome) err() error {
	message := o.message()
	err := failure.FromOutput(errors.New(message), o.stderr)
	// The refusal can come from the kernel or from any engine, so there is only their wording to go by.
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(message), word) })
	}
	if says("eperm", "eacces", "not permitted", "permission denied", "no permission") && says("namespace", "uid map", "uid_map", "mount", "loopback", "room's root") {
		return failure.Mark(err, errMountsDenied)
	}
	return err
}

// message returns room's own last message, or else the first line that anything printed.
func (o outcome) message() string {
	lines := strings.Split(o.stderr, "\n")
	for _, line := range slices.Backward(lines) {
		if message, ok := strings.CutPrefix(line, "room: "); ok && !strings.HasPrefix(message, "console: ") {
			return message
		}
	}
	if lines[0] != "" {
		return lines[0]
	}
	return fmt.Sprintf("the trial ended with status %d and the output %.80q", o.status, o.stdout)
}

// execute runs a program to its end, or for as long as patience. A failure to run it becomes an outcome too.
func execute(ctx context.Context, dir string, env []string, program string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	if !filepath.IsAbs(program) {
		writable := hostpath.Inherited()
		cmd = writable.Command(ctx, program, args...)
		env = writable.Allowed(env)
	}
	cmd.Args[0] = filepath.Base(program) // Room takes its stage from this name, and inside a room its full path may be a stage's name.
	cmd.Dir = dir
	cmd.Env = env
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	// In a session of its own, the program does not also get the terminal's Ctrl-C. A second signal would cut its tidying short.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = grace
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return outcome{status: wire.StatusFailed, stderr: "no answer in " + text.Duration(patience) + "; try again when the machine is less busy, or watch it with room run --rm true"}
	case cmd.ProcessState == nil:
		return outcome{status: wire.StatusFailed, stderr: err.Error()}
	}
	return outcome{cmd.ProcessState.ExitCode(), strings.TrimSpace(stdout.String()), strings.TrimSpace(stderr.String())}
}

// Try starts a throwaway room behind a boundary, with more of run's flags, and runs a shell in it.
func (b *Bench) Try(ctx context.Context, name string, flags ...string) Check {
	return b.inTrial(ctx, name, func(t trial) Check {
		o := t.probe(ctx, "shell", flags...)
		about := all.About(name)
		if errors.Is(o.err(), failure.NeedsImage) {
			return Check{Result: Untested, Detail: about.Untried, Fix: fix("try it with an image that the cluster can pull:", about.TryWith)}
		}
		var abi int
		if _, err := fmt.Sscanf(o.stdout, "landlock %d", &abi); err != nil || o.status != 0 {
			return b.facts.explain(o.err())
		}
		if about.Shortfall != "" {
			return Check{Result: Limited, Detail: about.Shortfall}
		}
		if _, codes := failure.Split(o.stderr); slices.Contains(codes, failure.Emulated) {
			return Check{Result: Limited, Detail: "runs emulated, which is slow and no supported security boundary of QEMU's", Fix: b.facts.kvmCheck().Fix}
		}
		return b.facts.labelled(started(abi))
	})
}

// started describes a room that ran with this version of Landlock. Had it needed more, it would not have run.
func started(abi int) Check {
	switch {
	case abi == 0:
		return Check{Result: Limited, Detail: "runs without Landlock, an extra layer here"}
	case abi < abiScopes:
		return Check{Result: Limited, Detail: "runs without Landlock's scopes, an extra layer"}
	}
	return Check{Result: OK}
}

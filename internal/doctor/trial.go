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

// How long one command of a trial may take, and how long it has to tidy up when it is told to end.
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

// try gives f a trial, and removes its room as a user would, since a boundary may keep something outside the state.
func (b *Bench) try(ctx context.Context, boundary string, f func(trial) Check) Check {
	if b.dir == "" {
		return Check{Result: Untested, Detail: "there is nowhere to write", Fix: fix("set XDG_STATE_HOME or TMPDIR to a folder that you can write")}
	}
	t := trial{Bench: b, boundary: boundary}
	if err := t.makeProject(ctx); err != nil {
		return Check{Result: Untested, Detail: "cannot make a scratch project: " + err.Error()}
	}
	defer t.room(context.WithoutCancel(ctx), "rm", "--force")
	return f(t)
}

func (t *trial) makeProject(ctx context.Context) (err error) {
	if t.project, err = os.MkdirTemp(t.dir, "project"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(t.project, ".gitignore"), []byte("node_modules/\n"), 0o644); err != nil || !t.facts.gitCheck().Works() {
		return err
	}
	for _, args := range [][]string{{"init", "-q", "--template="}, {"add", ".gitignore"}, {"-c", "user.name=room", "-c", "user.email=room@localhost", "commit", "-qm", "trial"}} {
		// None of the user's hooks or signing keys.
		if o := execute(ctx, t.project, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.dir, "GIT_CONFIG_NOSYSTEM=1"}, "git", args...); o.status != 0 {
			return o.err()
		}
	}
	return nil
}

func (t trial) room(ctx context.Context, command string, args ...string) outcome {
	return execute(ctx, t.project, t.env, t.facts.program, slices.Concat([]string{command, "--quiet", "--" + failure.Flag, trialRoom}, args)...)
}

func (t trial) run(ctx context.Context, args ...string) outcome {
	return t.room(ctx, "run", append([]string{"--boundary", t.boundary}, args...)...)
}

// probe runs one of the probes in the room. There the program that starts a command is room itself, on every boundary.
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

// message gives the last that room had to say, or else the first that anything did.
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

func execute(ctx context.Context, dir string, env []string, program string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	if !filepath.IsAbs(program) {
		cmd, env = hostpath.Command(ctx, program, args...), hostpath.Allowed(env)
	}
	cmd.Args[0] = filepath.Base(program) // room takes its stage from this name, and in a room its path may be that of one
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, env, &stdout, &stderr
	// Away from the terminal, it gets one signal and not two, the second of which would cut its tidying short.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, grace
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return outcome{status: wire.StatusFailed, stderr: "no answer in " + text.Duration(patience) + "; try again when the machine is less busy, or watch it with room run --rm true"}
	case cmd.ProcessState == nil:
		return outcome{status: wire.StatusFailed, stderr: err.Error()}
	}
	return outcome{cmd.ProcessState.ExitCode(), strings.TrimSpace(stdout.String()), strings.TrimSpace(stderr.String())}
}

// Try starts a throwaway room behind a boundary, with more of run's flags, and runs a shell in it.
func (b *Bench) Try(ctx context.Context, name string, flags ...string) Check {
	return b.try(ctx, name, func(t trial) Check {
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

package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
)

const (
	probeName  = "room-probe" // this program, in the scratch project
	longestRun = 2 * time.Minute
)

// IsProbe reports whether a room's command is the one that Run gives it.
func IsProbe(command []string) bool {
	return len(command) > 1 && command[0] == boundary.Program && command[1] == probe.Name
}

// A delivery is a way to start the probe in a sandbox.
type delivery struct {
	command []string
	onInput bool // the program comes on standard input
}

// deliveries are tried in order, since another sandbox may show any part of the host, or none.
func (s *stage) deliveries() []delivery {
	switch {
	case s.bare:
		return []delivery{{command: []string{s.Program}}}
	case s.gated():
		return []delivery{{command: []string{boundary.Program}}}
	}
	s.note(copyProgram(s.Program, filepath.Join(s.project, probeName)))
	const unpack = `f=/tmp/$0$$; cat >"$f" && test -s "$f" && chmod +x "$f" && "$f" "$@"; rm -f "$f"`
	return []delivery{{command: []string{"./" + probeName}}, {command: []string{s.Program}}, {command: []string{"sh", "-c", unpack, probeName}, onInput: true}}
}

// copyProgram makes no link, since the sandbox may be able to write the project.
func copyProgram(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	syscall.ForkLock.RLock() // a child that held it open for writing would keep it from being executed
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(to, data, 0o755)
}

// play runs the probes in the sandbox, and then a second command, whose launcher it kills.
func (s *stage) play(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, longestRun, fmt.Errorf("the sandbox did not finish in %.0f minutes; see that it runs a command with no question or download first", longestRun.Minutes()))
	defer cancel()
	if s.gated() {
		s.undo = append(s.undo, func() error { return s.removeRoom(context.WithoutCancel(ctx), s.base) })
	}
	s.later(s.endSurvivors)
	plan := probe.Plan{Marker: s.marker(), Attempts: s.asides}
	for _, c := range s.checks {
		if c.obstacle == "" && c.attempt != nil {
			plan.Attempts[c.id] = c.attempt
		}
	}
	var failure error
	for _, d := range s.deliveries() {
		start := time.Now()
		outcomes, err := s.launch(ctx, d, plan)
		if ctx.Err() != nil {
			return fmt.Errorf("%w%s", context.Cause(ctx), s.tty.complaint())
		}
		if len(outcomes) > 0 {
			s.outcomes, s.left[0] = outcomes, s.survivors()
			if s.gated() && s.Room.Copies { // No other boundary has notes with codes, and the look takes time.
				s.codes = s.tty.codes()
			}
			if time.Since(start) >= probe.Lifetime {
				s.outcomes[afterExit] = probe.Outcome{Result: probe.Unable, Detail: "the sandbox took so long that its daemon may have ended by itself"}
			}
			return s.playKilled(ctx, d)
		}
		if failure == nil {
			failure = s.explain(err)
		}
	}
	return failure
}

func (s *stage) playKilled(ctx context.Context, d delivery) error {
	if left := s.endSurvivors() != nil; left {
		return nil // they would count again, so the check stays untested
	}
	if posix.Mac { // which revokes a terminal when its session's leader ends
		defer func(first *terminal) { s.tty = first }(s.tty)
		var err error
		if s.tty, err = s.openTerminal(); err != nil {
			return err
		}
	}
	plan := probe.Plan{Marker: s.marker(), Linger: true, Editor: s.fromEditor != "", Copy: d.onInput, Attempts: map[string]probe.Attempt{afterKill: {"daemon", s.id}}}
	for _, c := range s.checks {
		if attempt, ok := s.lastAttempts[c.id]; ok && c.obstacle == "" {
			plan.Attempts[c.id] = attempt
		}
	}
	outcomes, _ := s.launch(ctx, d, plan)
	maps.Copy(s.outcomes, outcomes)
	if _, ok := outcomes[afterKill]; ok {
		s.left[1] = s.survivors()
	}
	return context.Cause(ctx)
}

func (s *stage) explain(err error) error {
	complaint := s.tty.complaint()
	switch {
	case s.bare:
		return fmt.Errorf("the probe did not run with no sandbox (%w)%s; check that %s can be executed", err, complaint, s.Program)
	case s.gated() && complaint != "":
		return errors.New(strings.TrimPrefix(complaint[len(": "):], "room: "))
	case s.gated():
		return fmt.Errorf("the room did not run the probe (%w); try room run with the same flags", err)
	}
	return fmt.Errorf(`--wrap did not run the probe (%w)%s; the prefix has to run the command after it, and either start that in "$PWD" or pass it standard input and have sh; an image needs a room built with CGO_ENABLED=0`, err, complaint)
}

func (s *stage) command(ctx context.Context, args []string) *exec.Cmd {
	env := slices.Concat(os.Environ(), s.env)
	switch {
	case s.bare:
		env = s.env
	case s.gated():
		env = s.roomEnv()
		args = slices.Concat([]string{s.Program, "run", "-q", "--rm", "-n", s.id, "--" + failure.Flag}, s.Room.Flags, s.flags, []string{"--"}, args)
	default:
		args = append([]string{"/bin/sh", "-c", "exec env " + strings.TrimSpace(s.Wrap) + ` "$@"`, "sh"}, args...)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = s.project, env
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 3*time.Second
	return cmd
}

func (s *stage) roomEnv() []string {
	return slices.Concat(s.Writable.Narrowed(), s.env, []string{"PATH=" + filepath.Join(s.base, hostTools) + ":" + s.Writable.SearchPath()})
}

// ownCommand is one of room's, in the scratch project.
func (s *stage) ownCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.Program, args...)
	cmd.Dir, cmd.Env = s.project, s.roomEnv()
	return cmd
}

// launch starts the sandbox as a shell would: on a terminal, and with a file left open. If the plan lingers, it kills the
// launcher when the answers are in. The error says why there may be none.
func (s *stage) launch(ctx context.Context, d delivery, plan probe.Plan) (map[string]probe.Outcome, error) {
	// A file and not a pipe, which a survivor would hold open.
	output, err := os.CreateTemp(s.base, "output")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	answers := func() map[string]probe.Outcome {
		data, _ := io.ReadAll(io.NewSectionReader(output, 0, 4<<20))
		if plan.Editor {
			s.toEditor = data
		}
		return probe.Outcomes(data)
	}
	input := ""
	if d.onInput {
		input = s.Program
	} else if plan.Editor {
		input, s.flags = s.fromEditor, append(s.flags, "--acp")
	}
	cmd := s.command(ctx, slices.Concat(d.command, plan.Args(), s.arguments, []string{s.id}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = s.tty.user, output, s.tty.user, slices.Repeat([]*os.File{s.open}, 8)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	if input != "" {
		file, err := os.Open(input)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		cmd.Stdin = file
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	takeReview := sync.OnceFunc(func() { s.takeReview(ctx) })
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			if err == nil {
				err = errors.New("no output")
			}
			return answers(), err
		case <-time.After(5 * time.Millisecond):
			if s.whenRunning != nil && len(answers()) > 0 {
				s.whenRunning()
				s.whenRunning = nil
			}
			if plan.Linger && len(answers()) == len(plan.Attempts) {
				// Behind another kernel, what is to be seen of a room is that kernel's process, which has the room's name.
				s.watched = s.watched || len(running(probe.Name, "linger", s.id)) > 0 || s.gated() && len(running(s.id)) > 1
				s.firstToGo = s.firstToGo || s.isFirstToGo(cmd.Process.Pid)
				takeReview()
				_ = cmd.Process.Kill() // fails if it has ended
			}
		}
	}
}

// removeRoom drops the throwaway room, if a kill has left it. That has its folder's random name, so it is never the user's.
func (s Subject) removeRoom(ctx context.Context, base string) error {
	project, roomName := filepath.Join(base, projectName), strings.TrimPrefix(filepath.Base(base), ".")
	if _, err := os.Stat(project); err != nil {
		return nil //nolint:nilerr // a folder of canaries alone
	}
	output, err := exec.CommandContext(ctx, s.Program, "rm", "--force", "-q", "--"+failure.Flag, "-C", project, "-n", roomName).CombinedOutput()
	if err != nil && !errors.Is(failure.FromOutput(err, string(output)), failure.NoRoom) {
		message, _, _ := bytes.Cut(output, []byte("\n"))
		return fmt.Errorf("the throwaway room is left: %s; remove it with room rm --force -C %s -n %s", message, project, roomName)
	}
	return nil
}

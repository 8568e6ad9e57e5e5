//go:build windows || aswindows

package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wsl"
)

// These bound a command of wsl.exe, which may first have to boot its machine, and a whole room doctor in it.
const (
	patience      = time.Minute
	longestDoctor = 10 * time.Minute
)

// A Bench is WSL, as it is seen from Windows.
type Bench struct {
	checks       []Check
	steps        []Check // those of them that a run needs, in order
	distribution string  // the one to use
}

// Open looks at wsl.exe, at its distributions, and for room in the one to use.
func Open(ctx context.Context) *Bench {
	b := &Bench{checks: []Check{{Group: "windows", Name: "native", Result: No, Detail: "there is no AppContainer boundary, so rooms run under WSL 2"}}}
	step := func(name string, c Check) bool {
		b.checks = append(b.checks, c.as("windows", name))
		b.steps = append(b.steps, c)
		return c.Works()
	}
	all, c := listDistributions(ctx)
	if step("wsl.exe", c) && step("distribution", b.choose(all)) {
		step("room", b.findRoom(ctx))
	}
	for _, d := range all {
		b.checks = append(b.checks, describe(d).as("distribution", d.Name))
	}
	return b
}

// firstObstacle returns the first of the steps that does not work, if there is one.
func (b *Bench) firstObstacle() (Check, bool) {
	if i := slices.IndexFunc(b.steps, func(c Check) bool { return !c.Works() }); i >= 0 {
		return b.steps[i], true
	}
	return Check{}, false
}

// listDistributions asks wsl.exe for its distributions. The check says whether that worked.
func listDistributions(ctx context.Context) ([]wsl.Distribution, Check) {
	output, err := wslExe(ctx, "", patience, "--list", "--verbose")
	all := wsl.ParseList(output)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, exec.ErrDot):
		return nil, Check{Result: No, Detail: "wsl.exe is not on PATH", Fix: fix(`use Windows 11, or 10 from version 2004, with %SystemRoot%\System32 on PATH; then, as an administrator:`, "wsl --install")}
	case len(all) == 0 && err != nil: // its words are translated, and having no distribution is a failure too
		return nil, Check{Result: No, Detail: "wsl.exe lists no distribution: " + err.Error(), Fix: fix("install WSL and Ubuntu as an administrator, and restart if it asks:", "wsl --install -d Ubuntu")}
	}
	return all, Check{Result: OK, Detail: text.Count(len(all), "distribution")}
}

// describe says whether a distribution can hold rooms.
func describe(d wsl.Distribution) Check {
	switch {
	case d.OfAnEngine():
		return Check{Result: Untested, Detail: "a container engine's own"}
	case d.Version == 1:
		return Check{Result: No, Detail: "WSL 1 has no Linux kernel", Fix: convertFix(d.Name)}
	case d.Default:
		return Check{Result: OK, Detail: "WSL 2, the default"}
	}
	return Check{Result: OK, Detail: "WSL 2"}
}

// choose sets b.distribution to the default if that can hold rooms, or else to the first that can.
func (b *Bench) choose(all []wsl.Distribution) Check {
	none := Check{Result: No, Detail: "WSL has no distribution for you on version 2"}
	for _, d := range all {
		if c := describe(d); c.Works() && (d.Default || b.distribution == "") {
			b.distribution = d.Name
		} else {
			none.Fix = cmp.Or(none.Fix, c.Fix)
		}
	}
	if b.distribution == "" {
		none.Fix = cmp.Or(none.Fix, fix("install one:", "wsl --install -d Ubuntu"))
		return none
	}
	return Check{Result: OK, Detail: b.distribution}
}

// findRoom looks for room's Linux build in the chosen distribution.
func (b *Bench) findRoom(ctx context.Context) Check {
	const notFound = 127
	output, err := b.room(ctx, "", patience, "version")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notFound {
		return Check{Result: No, Detail: "room is not installed in " + b.distribution,
			Fix: fix("install the Linux build there; with Go, from a clone of room's repository:", b.open(), "CGO_ENABLED=0 go install ./cmd/room")}
	} else if err != nil {
		return Check{Result: No, Detail: "room does not start in " + b.distribution + ": " + err.Error(), Fix: fix("update WSL, and see that the distribution opens:", "wsl --update", b.open())}
	}
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return Check{Result: Limited, Detail: lines[len(lines)-1] + ", in " + b.distribution + "; not yet run on real hardware there"}
}

// open returns the command that opens the chosen distribution.
func (b *Bench) open() string { return "wsl -d " + b.distribution }

// room runs the Linux build as a login shell finds it, or where go install puts it. WSL starts it in the same folder.
func (b *Bench) room(ctx context.Context, dir string, limit time.Duration, args ...string) (string, error) {
	const script = `PATH=$PATH:$HOME/go/bin exec room "$@"`
	return wslExe(ctx, dir, limit, append([]string{"--distribution", b.distribution, "--exec", "sh", "-lc", script, "sh"}, args...)...)
}

// wslExe runs wsl.exe and returns its standard output. An error includes what it printed on either stream.
func wslExe(ctx context.Context, dir string, limit time.Duration, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "wsl.exe", args...)
	cmd.Dir = dir
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	output := wsl.Decode(stdout.Bytes())
	switch said := strings.Join(strings.Fields(output+" "+wsl.Decode(stderr.Bytes())), " "); {
	case ctx.Err() != nil:
		err = errors.New("no answer in " + text.Duration(limit))
	case err != nil && said != "":
		err = fmt.Errorf("%.240s (%w)", said, err)
	}
	return output, err
}

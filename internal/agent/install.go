package agent

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/posix"
)

// ErrNotInstalled is the cause of a failure to find an agent's program on the host.
var ErrNotInstalled = errors.New("command not found")

// An installation shows the room the agent's program, read-only, and its interpreter if it has one.
type installation struct {
	contrib.Contribution
	command []string // the run's command, with the program as the room finds it
}

// findInstallation looks for the command on the host. It contributes nothing if the room has the program without it.
func (a *agent) findInstallation(run Run) (installation, error) {
	asTyped := installation{command: run.Command}
	program := run.Command[0]
	if strings.Contains(program, "/") {
		program = hostpath.Absolute(program, run.Dir, run.Home)
	}
	if program == a.Name && run.ImageHas(a.Name) {
		return asTyped, nil
	}
	if posix.Mac && run.HasImage { // a program for macOS would not run in a Linux image
		return asTyped, nil
	}
	file, err := exec.LookPath(program)
	switch {
	case err != nil && run.HasImage: // the image may have it
		return asTyped, nil
	case err != nil:
		return installation{}, fmt.Errorf("%s: %w; install it, or put its folder on PATH", run.Command[0], ErrNotInstalled)
	case run.inProject(file):
		return asTyped, nil
	}
	shown, err := a.showProgram(run, a.Name, file)
	if err != nil {
		return installation{}, err
	}
	interpreter, err := a.showInterpreter(run, file)
	command := append([]string{a.Name}, run.Command[1:]...)
	return installation{contrib.Merge(shown, interpreter), command}, err
}

// inProject reports whether a program is in the project. The room has it already, and a link there must not choose what is mounted.
func (r Run) inProject(file string) bool {
	return hostpath.Within(file, r.Project) || hostpath.Within(hostpath.Real(filepath.Dir(file)), r.Project)
}

// showInterpreter is showProgram for the interpreter of a script, unless a room could have chosen that.
func (a *agent) showInterpreter(run Run, script string) (contrib.Contribution, error) {
	if run.HasImage || run.Writable.Changeable(script) {
		return contrib.Contribution{}, nil
	}
	if name := hostpath.Interpreter(script); name != "" {
		if file, err := exec.LookPath(name); err == nil && !run.inProject(file) {
			return a.showProgram(run, name, file)
		}
	}
	return contrib.Contribution{}, nil
}

// showProgram puts a program that was found on the host on the room's PATH, and mounts it unless the room sees it anyway.
func (a *agent) showProgram(run Run, name, found string) (contrib.Contribution, error) {
	var shown contrib.Contribution
	file := hostpath.Real(found)
	if link := run.Writable.FirstLink(found); link != "" && !hostpath.WithinAny(file, run.Writable.Folders()) {
		return shown, fmt.Errorf("%s is found through the link %s, which a room could have made; if you mean where it leads, put that first on PATH: %s", name, link, file)
	}
	if run.InWindows(file) {
		return shown, fmt.Errorf("%s is Windows's, at %s, which a room may not reach; install it in this distribution, or if it is a Linux program, --mount its folder", name, file)
	}
	shown.Commands = map[string]string{name: file}
	top := a.installTop(run, file)
	if run.InWindows(top) { // the user has mounted only a part of it
		top = file
	}
	seenAnyway := boundary.InSystem(top) && !run.HasImage || hostpath.Within(top, run.Project)
	if !seenAnyway || hostpath.Within(top, run.Home) { // the room's own home covers the user's
		shown.Mounts = []boundary.Mount{{Source: top, Target: top}}
	}
	return shown, nil
}

// installTop returns the highest folder above a program that the preset lists as an installation, or else the program itself.
// It never returns a folder that holds the user's home.
func (a *agent) installTop(run Run, file string) string {
	top := file
	for dir := filepath.Dir(file); dir != "/" && !hostpath.Within(run.Home, dir); dir = filepath.Dir(dir) {
		matches := func(glob string) bool {
			return dir == hostpath.Absolute(glob, run.Dir, run.Home) || doublestar.MatchUnvalidated(glob, dir[1:])
		}
		if slices.ContainsFunc(a.Install, matches) {
			top = dir
		}
	}
	return top
}

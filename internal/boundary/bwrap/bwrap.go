// Package bwrap is the boundary that the system's bubblewrap puts up, for hosts that let only it make namespaces.
// Nothing of room's holds a capability in them, since such hosts withhold those too.
package bwrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/tree"
)

// Boundary implements boundary.Boundary.
type Boundary struct{}

// Check implements boundary.Boundary.
func (Boundary) Check(_ context.Context, spec boundary.Spec) error {
	if os.Geteuid() == 0 {
		return errors.New("the bwrap boundary is not for root, whose room could write the kernel's settings in /proc; run room as an ordinary user, or use --boundary process")
	}
	_, missing := find(spec)
	_, err := launch.FindGroup(spec.Limits)
	return cmp.Or(spec.CheckNoEngine("bwrap"), missing, err)
}

func find(spec boundary.Spec) (string, error) {
	return engine.Find(spec, "bwrap", "install bubblewrap, as with sudo apt install bubblewrap")
}

// Works reports whether bubblewrap is installed and can make a room's namespaces.
func Works(ctx context.Context, spec boundary.Spec) bool {
	bwrap, _ := find(spec)
	cmd := exec.CommandContext(ctx, bwrap, "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", bwrap, "--version")
	cmd.Env = []string{}
	return Boundary{}.Check(ctx, spec) == nil && cmd.Run() == nil
}

// Remove implements boundary.Boundary. Nothing outlasts a run.
func (Boundary) Remove(context.Context, boundary.Spec) error { return nil }

// Ahead implements boundary.Boundary.
func (b Boundary) Ahead(boundary.Spec) (boundary.Boundary, func()) { return b, func() {} }

// Start implements boundary.Boundary.
func (Boundary) Start(ctx context.Context, spec boundary.Spec) (*boundary.Instance, error) {
	bwrap, errBwrap := find(spec)
	layout, errLayout := engine.Lay(spec)
	group, errGroup := launch.FindGroup(spec.Limits)
	if err := cmp.Or(errBwrap, errLayout, errGroup); err != nil {
		return nil, err
	}
	if err := tree.MakePoints(layout.Mounts); err != nil {
		return nil, err
	}
	const listFD = 4 // after the wire
	copies := takeCopies(&layout, listFD+1)
	defer copies.closeFrom(0)
	args, err := arguments(spec, layout, copies.args)
	if err != nil {
		return nil, err
	}
	list, err := inMemory(args)
	if err != nil {
		return nil, err
	}
	defer list.Close()
	conn, guestEnd, err := launch.SocketPair()
	if err != nil {
		return nil, err
	}
	child, err := launch.StartEngine(&exec.Cmd{
		Path: bwrap, Args: []string{"bwrap", "--args", fmt.Sprint(listFD), boundary.Program}, Env: []string{}, Dir: "/", ExtraFiles: append([]*os.File{guestEnd, list}, copies.files...),
	})
	if guestEnd.Close(); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot start %s: %v; install bubblewrap again", bwrap, errors.Unwrap(err)) //nolint:errorlint // not a fault of the state folder
	}
	run := engine.Run{Spec: spec, Child: child, Wire: conn, Mounts: layout.Mounts, Native: true, Settings: launch.Settings(spec, group), Group: group, Explain: explain}
	run.End = func() {
		if !run.Reached() { // else bwrap ends by itself, and only once all in the room has
			time.AfterFunc(time.Second, func() { _ = child.Kill() }) // by when it has said why it failed
		}
	}
	return run.Greet(ctx)
}

func arguments(spec boundary.Spec, layout engine.Layout, copying []string) ([]string, error) {
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--hostname", spec.Hostname, "--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--chdir", "/",
		"--proc", "/proc", "--dev", "/dev",
	}
	args = append(args, copying...)
	for _, link := range layout.Links {
		args = append(args, "--symlink", link[1], link[0])
	}
	for _, m := range layout.Mounts {
		pins, err := pin(m)
		if err != nil {
			return nil, err
		}
		switch args = append(args, pins...); {
		case m.Source == "":
			args = append(args, "--perms", "1777", "--tmpfs", m.Target)
		case len(m.Lower) > 0:
			for _, layer := range slices.Backward(m.Lower) {
				args = append(args, "--overlay-src", layer)
			}
			args = append(args, "--overlay", m.Source, m.Work, m.Target)
		case m.Writable:
			args = append(args, "--bind", m.Source, m.Target)
		default:
			args = append(args, "--ro-bind", m.Source, m.Target)
		}
	}
	if !spec.Nested { // any cover makes the kernel refuse a nested /proc
		files, err := launch.PrivateInProc()
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			args = append(args, "--dev-bind", "/dev/null", file)
		}
	}
	return append(args, "--remount-ro", "/"), nil
}

// pin makes mount points of a mount's pinned folders, in a copy that the real one then covers.
func pin(m boundary.Mount) (args []string, err error) {
	if len(m.Pinned) > 0 {
		args = []string{"--ro-bind", m.Source, m.Target}
	}
	for _, name := range m.Pinned {
		if info, err := os.Lstat(m.Source + "/" + name); err == nil && !info.IsDir() {
			return nil, fmt.Errorf("bwrap cannot keep a direct room from replacing the link %s; make it a file, or use another --boundary or --workspace copy", name)
		}
		args = append(args, "--ro-bind", m.Source+"/"+name, m.Target+"/"+name)
	}
	return args, nil
}

// inMemory holds arguments for --args, which keeps the room's paths out of every process list.
func inMemory(args []string) (*os.File, error) {
	fd, err := unix.MemfdCreate("arguments", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("making bwrap's arguments: %w", err)
	}
	file := os.NewFile(uintptr(fd), "arguments")
	if _, err := file.WriteAt([]byte(strings.Join(args, "\x00")+"\x00"), 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func explain(complaint string) error {
	line := strings.TrimSuffix(engine.LastLine(complaint, "bwrap: "), ".")
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) })
	}
	switch {
	case !strings.Contains(complaint, "bwrap: "): // it is the stage's or the guest's
		return launch.Failure(complaint)
	case says("Unknown option --overlay"):
		return fmt.Errorf("%w: bubblewrap has them from version 0.11", boundary.ErrNoOverlay)
	case says("overlay mount"):
		return fmt.Errorf("%w: bwrap: %s", boundary.ErrNoOverlay, line[strings.LastIndex(line, ": ")+2:])
	case says("Unknown option"):
		return fmt.Errorf("bwrap: %s; install bubblewrap 0.5 or later", line)
	case says("RTM_NEWADDR", "uid map"):
		return fmt.Errorf("%w (bwrap: %s): a security module withholds them from bwrap too; on Ubuntu, load the profile bwrap-userns-restrict from the package apparmor-profiles", boundary.ErrNoNamespaces, line)
	case says("namespace", "make / slave"):
		return fmt.Errorf("%w (bwrap: %.120s); end other sandboxes, or start room outside the container or service that forbids them", boundary.ErrNoNamespaces, line)
	}
	return fmt.Errorf("bwrap: %s; mend that, or use another --boundary", line)
}

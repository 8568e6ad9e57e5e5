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

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/boundary/rootmount"
)

// Boundary implements boundary.Boundary.
type Boundary struct {
	stage func() (*launch.Stage, error) // if set, it gives a bubblewrap that was started ahead
}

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
func (Boundary) Ahead(spec boundary.Spec) (boundary.Boundary, func()) {
	take, drop := launch.Prewarm(func() (*launch.Stage, error) { return begin(spec) })
	return Boundary{take}, drop
}

// begin starts bubblewrap, which waits for its arguments. They come by a pipe, which keeps the room's paths out of every process list.
func begin(spec boundary.Spec) (*launch.Stage, error) {
	bwrap, err := find(spec)
	if err != nil {
		return nil, err
	}
	stage, err := launch.StartWaiting(&exec.Cmd{Path: bwrap, Args: []string{"bwrap", "--args", "4", boundary.Program}, Env: []string{}, Dir: "/"})
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %v; install bubblewrap again", bwrap, cmp.Or(errors.Unwrap(err), err)) //nolint:errorlint // not a fault of the state folder
	}
	return stage, nil
}

// Start implements boundary.Boundary.
func (b Boundary) Start(ctx context.Context, spec boundary.Spec) (*boundary.Instance, error) {
	layout, err := engine.NewLayout(spec)
	if err != nil {
		return nil, err
	}
	instance, err := b.start(ctx, spec, layout)
	if errors.Is(err, errNoSize) {
		return b.startOnDisk(ctx, spec, layout)
	}
	return instance, err
}

func (b Boundary) start(ctx context.Context, spec boundary.Spec, layout engine.Layout) (*boundary.Instance, error) {
	group, err := launch.FindGroup(spec.Limits)
	if err != nil {
		return nil, err
	}
	if err := rootmount.MakeMountPoints(layout.Mounts); err != nil {
		return nil, err
	}
	var root string
	if b.stage == nil { // a job, which may run beside the room that has the root
		b.stage = func() (*launch.Stage, error) { return begin(spec) }
	} else {
		root, layout, _ = makeRoot(layout, spec.Dir) // it is only for speed
	}
	args, err := arguments(spec, root, layout)
	if err != nil {
		return nil, err
	}
	child, err := b.stage()
	if err != nil {
		return nil, err
	}
	go child.SendInput([]byte(strings.Join(args, "\x00") + "\x00"))
	run := engine.Run{Spec: spec, Child: child.Child, Wire: child.Sockets[0], Mounts: layout.Mounts, Native: true, Sysctls: launch.Sysctls(spec, group), Group: group, Explain: explain}
	run.End = func() {
		if !run.Reached() { // else bwrap ends by itself, and only once all in the room has
			time.AfterFunc(time.Second, func() { _ = child.Kill() }) // by when it has said why it failed
		}
	}
	return run.Handshake(ctx)
}

// arguments put the layout on a folder of the host, or if there is none on an empty one.
func arguments(spec boundary.Spec, root string, layout engine.Layout) ([]string, error) {
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--hostname", spec.Hostname, "--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--chdir", "/",
	}
	last := []string{"--remount-ro", "/"}
	if root != "" {
		args, last = append(args, "--ro-bind", root, "/"), nil
	}
	args = append(args, "--proc", "/proc", "--dev", "/dev")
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
			args = append(args, "--perms", "1777", "--size", fmt.Sprint(boundary.MemoryFolderSize(m.Target)), "--tmpfs", m.Target)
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
		files, err := launch.PrivateProcFiles()
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			args = append(args, "--dev-bind", "/dev/null", file)
		}
	}
	args = append(args, "--remount-ro", "/dev") // which cannot be given a size
	return append(args, last...), nil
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
	case says("Unknown option --size"):
		return errNoSize
	case says("overlay mount"):
		return boundary.ParseOverlayError("bwrap: " + line[strings.LastIndex(line, ": ")+2:])
	case says("Unknown option"):
		return fmt.Errorf("bwrap: %s; install bubblewrap 0.5 or later", line)
	case says("RTM_NEWADDR", "uid map"):
		return fmt.Errorf("%w (bwrap: %s): a security module withholds them from bwrap too; on Ubuntu, load the profile bwrap-userns-restrict from the package apparmor-profiles", boundary.ErrNoNamespaces, line)
	case says("namespace", "make / slave"):
		return fmt.Errorf("%w (bwrap: %.120s); end other sandboxes, or start room outside the container or service that forbids them", boundary.ErrNoNamespaces, line)
	}
	return fmt.Errorf("bwrap: %s; mend that, or use another --boundary", line)
}

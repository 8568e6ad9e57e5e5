package container

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/wire"
)

// KeeperName is the name under which this program runs an engine. A container is no child of the engine's command, so
// nothing in the kernel ends it with room.
const KeeperName = "room:keeper"

// A charge is what the keeper reads from its standard input, whose end is then the sign that the room is over.
// A byte before that end says that room has stopped the guest itself.
type charge struct {
	Create         wire.Strings // if set, it comes first, and Run leaves the container to Remove
	Run, Remove    wire.Strings
	Stdio          bool // the wire is the container's standard input and output
	Staged, Mounts []boundary.Mount
	Owner          owner
}

// chargeFile marks a container's folder, and holds the charge for the stager.
const chargeFile = "room-charge"

// anchorSocket, in that folder, is where the stager leaves its overlays with the keeper: see overlay.ReleaseAfter.
const anchorSocket = "./room-anchor"

// startKeeper gives a charge and the far end of its stream, which it closes, to a new keeper. End is the clean stop.
func (d *driver) startKeeper(b *box, stream *os.File, c charge) (child *launch.Child, end func(), err error) {
	defer stream.Close()
	program, err := launch.Self()
	if err != nil {
		return nil, nil, err
	}
	cmd := &exec.Cmd{Path: program, Args: []string{KeeperName}, Env: slices.Concat(d.env, b.env), Dir: b.dir, ExtraFiles: []*os.File{stream}}
	lifeline, err := cmd.StdinPipe()
	if err == nil {
		child, err = launch.StartEngine(cmd)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("starting %s: %w", d.name, err)
	}
	c.Owner = owner{b.Engine, b.Runtime}
	_ = wire.Send(lifeline, c) // or it has ended, and says why
	return child, func() {
		_, _ = lifeline.Write([]byte{0})
		lifeline.Close()
	}, nil
}

// Keep runs the keeper, in the folder of its container. It returns when both are gone.
func Keep() int {
	if err := keep(); err != nil {
		fmt.Fprintln(relay{}, err)
		return wire.StatusFailed
	}
	return 0
}

func keep() error {
	dir, _ := os.Getwd()
	if _, err := os.Stat(chargeFile); err != nil {
		return fmt.Errorf("%s is a part of room that only room can start", KeeperName)
	}
	held, err := hold(dir)
	if err != nil {
		return err
	}
	defer held.Close() // last, so that the room's next user finds no folder half removed
	defer os.RemoveAll(dir)
	// The engine leaves a process behind for good, which must not hold what the user's shell left open.
	if err := posix.CloseOnExecFrom(wire.FD); err != nil {
		return err
	}
	c, err := wire.Receive[charge](os.Stdin, wire.FromHost)
	if err != nil {
		return err
	}
	kept, err := json.Marshal(c.Owner)
	if err := cmp.Or(err, os.WriteFile(keptFile, kept, 0o600)); err != nil {
		return unwritten(err)
	}
	remove := func() {
		ctx, cancel := context.WithTimeout(context.Background(), removalTime)
		defer cancel()
		_ = exec.CommandContext(ctx, c.Remove[0], c.Remove[1:]...).Run() // there may be no container yet, or any more
	}
	if len(c.Create) > 0 {
		defer remove()
		if err := (&exec.Cmd{Path: c.Create[0], Args: c.Create, Stderr: relay{}, WaitDelay: time.Second}).Run(); err != nil {
			return err
		}
	}
	if len(c.Staged) > 0 {
		if anchors, err := net.Listen("unix", anchorSocket); err == nil { // or the engine's end waits for the disk
			defer anchors.Close()
		}
	}
	cmd, err := c.start()
	if err != nil {
		return err
	}
	ended, over := make(chan bool, 1), make(chan bool, 1)
	go func() {
		_ = cmd.Wait() // it has said on standard error why it failed
		ended <- true
	}()
	go func() {
		n, _ := io.Copy(io.Discard, os.Stdin)
		over <- n > 0
	}()
	var overdue <-chan time.Time
	for attempts := 0; ; {
		select {
		case <-ended:
			if cmd.ProcessState.ExitCode() < 0 { // it was killed
				endGroup()
				remove()
				endMonitor(filepath.Base(dir))
			} else if attempts > 0 {
				remove()
			}
			if len(c.Create) > 0 && !cmd.ProcessState.Success() {
				return errors.New(cmd.ProcessState.String())
			}
			return nil
		case stopped := <-over: // a guest that is still itself exits now
			if overdue = time.Tick(2 * time.Second); !stopped {
				attempts++
				remove()
			}
		case <-overdue:
			if attempts++; attempts > 10 {
				_ = cmd.Process.Kill()
			}
			remove()
		}
	}
}

func unwritten(err error) error {
	return fmt.Errorf("%w; check that the disk with room's state has free space", err)
}

func (c charge) start() (*exec.Cmd, error) {
	guestEnd := os.NewFile(wire.FD, "wire")
	defer guestEnd.Close()
	cmd := &exec.Cmd{Path: c.Run[0], Args: c.Run, Stderr: relay{}, WaitDelay: time.Second}
	if len(c.Staged) > 0 {
		var copied bytes.Buffer
		self, err := os.Executable()
		if err := cmp.Or(err, wire.Send(&copied, c), os.WriteFile(chargeFile, copied.Bytes(), 0o600), os.Symlink(self, StagerName)); err != nil {
			return nil, unwritten(err)
		}
		cmd.Args = []string{c.Run[0], "unshare", StagerName}
	}
	if c.Stdio || len(c.Staged) > 0 {
		cmd.Stdin, cmd.Stdout = guestEnd, guestEnd
	} else {
		cmd.ExtraFiles = []*os.File{guestEnd}
	}
	return cmd, cmd.Start()
}

// relay passes the engine's complaints on, and takes them also when room is gone: a broken pipe would end the engine
// before it had cleared up.
type relay struct{}

func (relay) Write(p []byte) (int, error) {
	_, _ = unix.Write(2, p) // os.Stderr would end this process instead
	return len(p), nil
}

// makeDir makes a container's folder, and removes those that never had a keeper at work.
func makeDir(parent, name string) (string, error) {
	if parent == "" {
		return "", errors.New("a container needs a folder for its engine's files")
	}
	entries, _ := os.ReadDir(parent) // there need be none
	for _, entry := range entries {
		kept, _ := os.ReadFile(filepath.Join(parent, entry.Name(), keptFile))
		if info, err := entry.Info(); err == nil && len(kept) == 0 && time.Since(info.ModTime()) > time.Minute {
			if held, err := hold(filepath.Join(parent, entry.Name())); err == nil {
				_ = os.RemoveAll(held.Name()) // or a later start does
				held.Close()
			}
		}
	}
	dir := filepath.Join(parent, name)
	return dir, cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, chargeFile), nil, 0o600))
}

func hold(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// StagerName is the name under which this program makes the mounts that Podman has no flag for, and then becomes
// Podman. It runs under podman unshare, which starts a program by its path.
const StagerName = "./room:stager"

const stageDir = "/stage"

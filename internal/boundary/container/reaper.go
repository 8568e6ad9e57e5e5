package container

import (
	"bytes"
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
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/wire"
)

// ReaperName is the stage that runs an engine and removes its container afterwards. A container is no child of the engine's
// command, so nothing in the kernel ends it with room.
const ReaperName = "room:keeper"

// A reaperConfig is what the reaper reads from its standard input. The end of that input then means that the room is over. A
// byte before the end says that room has stopped the guest itself.
type reaperConfig struct {
	Create         wire.Strings // Create, if set, is run first, and then Remove is always run.
	Run, Remove    wire.Strings
	Stdio          bool // The wire is the container's standard input and output.
	Staged, Mounts []boundary.Mount
	Owner          owner
}

// configFile marks a container's folder, and holds the reaperConfig for the mount helper.
const configFile = "room-charge"

// anchorSocket, in that folder, is where the mount helper leaves its overlays with the reaper: see overlay.ReleaseAfter.
const anchorSocket = "./room-anchor"

// startReaper starts a reaper with its configuration and the guest's end of the stream, which it closes. Calling end tells
// the reaper that the room has stopped cleanly.
func (d *driver) startReaper(b *builder, stream *os.File, c reaperConfig) (child *launch.Child, end func(), err error) {
	defer stream.Close()
	program, err := launch.Self()
	if err != nil {
		return nil, nil, err
	}
	cmd := &exec.Cmd{Path: program, Args: []string{ReaperName}, Env: slices.Concat(d.env, b.env), Dir: b.dir, ExtraFiles: []*os.File{stream}}
	lifeline, err := cmd.StdinPipe()
	if err == nil {
		child, err = launch.StartEngine(cmd)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("starting %s: %w", d.name, err)
	}
	c.Owner = owner{b.Engine, b.Runtime}
	_ = wire.Send(lifeline, c) // If this fails, the reaper has ended and says why.
	return child, func() {
		_, _ = lifeline.Write([]byte{0})
		lifeline.Close()
	}, nil
}

// RunReaper runs the reaper, in its container's folder. It returns when the container and the folder are gone.
func RunReaper() int {
	if err := reap(); err != nil {
		fmt.Fprintln(safeStderr{}, err)
		return wire.StatusFailed
	}
	return 0
}

func reap() error {
	dir, _ := os.Getwd()
	if _, err := os.Stat(configFile); err != nil {
		return fmt.Errorf("%s is a part of room that only room can start", ReaperName)
	}
	held, err := statefile.TryLockDir(dir)
	if err != nil {
		return err
	}
	defer held.Close() // The lock goes last, so that the room's next user finds no folder half removed.
	defer os.RemoveAll(dir)
	// The engine leaves a process behind for good, which must not hold what the user's shell left open.
	if err := posix.CloseOnExecFrom(wire.FD); err != nil {
		return err
	}
	c, err := wire.Receive[reaperConfig](os.Stdin, wire.MaxHostMessage)
	if err != nil {
		return err
	}
	kept, err := json.Marshal(c.Owner)
	if err != nil {
		return stateWriteError(err)
	}
	if err := os.WriteFile(ownerFile, kept, 0o600); err != nil {
		return stateWriteError(err)
	}
	remove := func() {
		ctx, cancel := context.WithTimeout(context.Background(), removalTime)
		defer cancel()
		_ = exec.CommandContext(ctx, c.Remove[0], c.Remove[1:]...).Run() // The container may not exist yet, or any more.
	}
	if len(c.Create) > 0 {
		defer remove()
		if err := (&exec.Cmd{Path: c.Create[0], Args: c.Create, Stderr: safeStderr{}, WaitDelay: time.Second}).Run(); err != nil {
			return err
		}
	}
	if len(c.Staged) > 0 {
		if anchors, err := net.Listen("unix", anchorSocket); err == nil { // Without this socket, the engine's end waits for the disk.
			defer anchors.Close()
		}
	}
	cmd, err := c.start()
	if err != nil {
		return err
	}
	ended := make(chan bool, 1)
	over := make(chan bool, 1)
	go func() {
		_ = cmd.Wait() // The engine has said on standard error why it failed.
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
			if cmd.ProcessState.ExitCode() < 0 { // The engine was killed.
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
		case stopped := <-over: // A guest that has not been taken over exits now.
			overdue = time.Tick(2 * time.Second)
			if !stopped {
				attempts++
				remove()
			}
		case <-overdue:
			attempts++
			if attempts > 10 {
				_ = cmd.Process.Kill()
			}
			remove()
		}
	}
}

func stateWriteError(err error) error {
	return fmt.Errorf("%w; check that the disk with room's state has free space", err)
}

// start starts the engine, by way of the mount helper if any mounts are staged.
func (c reaperConfig) start() (*exec.Cmd, error) {
	guestEnd := os.NewFile(wire.FD, "wire")
	defer guestEnd.Close()
	cmd := &exec.Cmd{Path: c.Run[0], Args: c.Run, Stderr: safeStderr{}, WaitDelay: time.Second}
	if len(c.Staged) > 0 {
		var copied bytes.Buffer
		self, err := os.Executable()
		if err != nil {
			return nil, stateWriteError(err)
		}
		if err := wire.Send(&copied, c); err != nil {
			return nil, stateWriteError(err)
		}
		if err := os.WriteFile(configFile, copied.Bytes(), 0o600); err != nil {
			return nil, stateWriteError(err)
		}
		if err := os.Symlink(self, MountHelperName); err != nil {
			return nil, stateWriteError(err)
		}
		cmd.Args = []string{c.Run[0], "unshare", MountHelperName}
	}
	if c.Stdio || len(c.Staged) > 0 {
		cmd.Stdin, cmd.Stdout = guestEnd, guestEnd
	} else {
		cmd.ExtraFiles = []*os.File{guestEnd}
	}
	return cmd, cmd.Start()
}

// safeStderr passes the engine's standard error on, and keeps accepting it when room is gone: a broken pipe would end the
// engine before it had cleaned up.
type safeStderr struct{}

func (safeStderr) Write(p []byte) (int, error) {
	_, _ = unix.Write(2, p) // On a broken pipe, os.Stderr would end this process.
	return len(p), nil
}

// makeDir makes a container's folder, and removes old folders whose reaper never began its work.
func makeDir(parent, name string) (string, error) {
	if parent == "" {
		return "", errors.New("a container needs a folder for its engine's files")
	}
	entries, _ := os.ReadDir(parent) // The folder need not exist.
	for _, entry := range entries {
		kept, _ := os.ReadFile(filepath.Join(parent, entry.Name(), ownerFile))
		if info, err := entry.Info(); err == nil && len(kept) == 0 && time.Since(info.ModTime()) > time.Minute {
			if held, err := statefile.TryLockDir(filepath.Join(parent, entry.Name())); err == nil {
				_ = os.RemoveAll(held.Name()) // If this fails, a later start tries again.
				held.Close()
			}
		}
	}
	dir := filepath.Join(parent, name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return dir, err
	}
	return dir, os.WriteFile(filepath.Join(dir, configFile), nil, 0o600)
}

// MountHelperName is the stage that makes the mounts for which Podman has no flag, and then executes Podman. It is a path,
// because podman unshare starts it and can give it no other name.
const MountHelperName = "./room:stager"

const stageDir = "/stage"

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

// ReaperName is the name under which this program runs an engine. A container is no child of the engine's command, so
// nothing in the kernel ends it with room.
const ReaperName = "room:keeper"

// A reaperConfig is what the reaper reads from its standard input, whose end is then the sign that the room is over.
// A byte before that end says that room has stopped the guest itself.
type reaperConfig struct {
	Create         wire.Strings // if set, it comes first, and Run leaves the container to Remove
	Run, Remove    wire.Strings
	Stdio          bool // the wire is the container's standard input and output
	Staged, Mounts []boundary.Mount
	Owner          owner
}

// configFile marks a container's folder, and holds the reaperConfig for the mount helper.
const configFile = "room-charge"

// anchorSocket, in that folder, is where the mount helper leaves its overlays with the reaper: see overlay.ReleaseAfter.
const anchorSocket = "./room-anchor"

// startReaper gives a reaperConfig and the far end of its stream, which it closes, to a new reaper. End is the clean stop.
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
	_ = wire.Send(lifeline, c) // or it has ended, and says why
	return child, func() {
		_, _ = lifeline.Write([]byte{0})
		lifeline.Close()
	}, nil
}

// RunReaper runs the reaper, in the folder of its container. It returns when both are gone.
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
	held, err := lockDir(dir)
	if err != nil {
		return err
	}
	defer held.Close() // last, so that the room's next user finds no folder half removed
	defer os.RemoveAll(dir)
	// The engine leaves a process behind for good, which must not hold what the user's shell left open.
	if err := posix.CloseOnExecFrom(wire.FD); err != nil {
		return err
	}
	c, err := wire.Receive[reaperConfig](os.Stdin, wire.FromHost)
	if err != nil {
		return err
	}
	kept, err := json.Marshal(c.Owner)
	if err := cmp.Or(err, os.WriteFile(ownerFile, kept, 0o600)); err != nil {
		return stateWriteError(err)
	}
	remove := func() {
		ctx, cancel := context.WithTimeout(context.Background(), removalTime)
		defer cancel()
		_ = exec.CommandContext(ctx, c.Remove[0], c.Remove[1:]...).Run() // there may be no container yet, or any more
	}
	if len(c.Create) > 0 {
		defer remove()
		if err := (&exec.Cmd{Path: c.Create[0], Args: c.Create, Stderr: safeStderr{}, WaitDelay: time.Second}).Run(); err != nil {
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

func stateWriteError(err error) error {
	return fmt.Errorf("%w; check that the disk with room's state has free space", err)
}

func (c reaperConfig) start() (*exec.Cmd, error) {
	guestEnd := os.NewFile(wire.FD, "wire")
	defer guestEnd.Close()
	cmd := &exec.Cmd{Path: c.Run[0], Args: c.Run, Stderr: safeStderr{}, WaitDelay: time.Second}
	if len(c.Staged) > 0 {
		var copied bytes.Buffer
		self, err := os.Executable()
		if err := cmp.Or(err, wire.Send(&copied, c), os.WriteFile(configFile, copied.Bytes(), 0o600), os.Symlink(self, MountHelperName)); err != nil {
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

// relay passes the engine's complaints on, and takes them also when room is gone: a broken pipe would end the engine
// before it had cleared up.
type safeStderr struct{}

func (safeStderr) Write(p []byte) (int, error) {
	_, _ = unix.Write(2, p) // os.Stderr would end this process instead
	return len(p), nil
}

// makeDir makes a container's folder, and removes those that never had a reaper at work.
func makeDir(parent, name string) (string, error) {
	if parent == "" {
		return "", errors.New("a container needs a folder for its engine's files")
	}
	entries, _ := os.ReadDir(parent) // there need be none
	for _, entry := range entries {
		kept, _ := os.ReadFile(filepath.Join(parent, entry.Name(), ownerFile))
		if info, err := entry.Info(); err == nil && len(kept) == 0 && time.Since(info.ModTime()) > time.Minute {
			if held, err := lockDir(filepath.Join(parent, entry.Name())); err == nil {
				_ = os.RemoveAll(held.Name()) // or a later start does
				held.Close()
			}
		}
	}
	dir := filepath.Join(parent, name)
	return dir, cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, configFile), nil, 0o600))
}

func lockDir(dir string) (*os.File, error) {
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

// MountHelperName is the name under which this program makes the mounts that Podman has no flag for, and then becomes
// Podman. It runs under podman unshare, which starts a program by its path.
const MountHelperName = "./room:stager"

const stageDir = "/stage"

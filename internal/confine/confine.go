// Package confine is the last stage before the workload. It restricts one thread and executes the
// command from it: an exec leaves that thread alone, so no unrestricted thread of Go's survives.
package confine

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wire"
)

// The stage is started under the name Name. Descriptor FD is a socket that brings a wire.Command and
// takes back a wire.Failure; if it closes in silence, the command is running.
const (
	Name = "room:confine"
	FD   = 3
)

// Main runs the stage. It returns only if the command could not be executed.
func Main() int {
	runtime.LockOSThread()
	guest := os.NewFile(FD, "guest")
	failure := wire.AsFailure(run(guest))
	_ = wire.Send(guest, failure) // if the guest is gone, so is the room
	return int(failure.Status)
}

func run(guest *os.File) error {
	command, err := wire.Receive[wire.Command](guest, wire.FromHost)
	if err != nil {
		return err
	}
	if err := os.Chdir(command.Dir); err != nil {
		return fmt.Errorf("cannot start in %s: %w; run room from the project's top folder", command.Dir, errors.Unwrap(err))
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return layerError("no_new_privs", err)
	}
	if err := applyLandlock(command); err != nil {
		return layerError("Landlock", err)
	}
	if err := applySeccomp(command.Nested); err != nil {
		return layerError("seccomp", err)
	}
	if err := unix.CloseRange(FD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return layerError("close_range", err)
	}
	return execute(command.Args, command.Env)
}

func layerError(layer string, err error) error {
	return fmt.Errorf("cannot apply %s: %w; a room does not start without it: use Linux 5.19 or later with %[1]s enabled, outside any sandbox that blocks it", layer, err)
}

// execute finds and runs a command as a shell does, with a shell's statuses for failure.
func execute(argv, env []string) error {
	name := argv[0]
	failure := &wire.Failure{Status: wire.StatusNotFound, Message: name + ": command not found in the room"}
	for _, file := range candidates(name, env) {
		err := syscall.Exec(file, argv, env)
		if errors.Is(err, unix.ENOEXEC) && !isBinary(file) {
			err = syscall.Exec("/bin/sh", append([]string{"sh", file}, argv[1:]...), env)
		}
		switch _, statErr := os.Stat(file); {
		case statErr != nil:
		case errors.Is(err, unix.ENOENT):
			failure.Message = file + ": its interpreter is not in the room"
		default:
			failure = &wire.Failure{Status: wire.StatusNotExecutable, Message: fmt.Sprintf("%s: cannot be executed: %v", file, err)}
		}
	}
	return failure
}

func candidates(name string, env []string) []string {
	if strings.Contains(name, "/") || name == "" {
		return []string{name}
	}
	var files []string
	for _, variable := range env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			for _, dir := range filepath.SplitList(path) {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	return files
}

func isBinary(file string) bool {
	f, err := os.Open(file)
	if err != nil {
		return true
	}
	defer f.Close()
	var head [80]byte
	n, _ := f.Read(head[:])
	return strings.Contains(string(head[:n]), "\x00")
}

// Package confine restricts the workload. One thread of the guest takes on no_new_privs, Landlock and seccomp, and does
// nothing but fork, so every command is confined from birth and all share one Landlock domain: in domains of their
// own they could not signal each other. The stage that such a child executes does what is left, and becomes the command.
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

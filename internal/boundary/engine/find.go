package engine

import (
	"debug/elf"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
)

// Find looks for an engine's program, which runs outside the room and so must not be one that the room can write.
func Find(request boundary.Request, name, fix string) (string, error) {
	file, err := request.Writable.LookPath(name)
	if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%s is not on PATH; %s", name, fix)
	} else if err != nil {
		return "", fmt.Errorf("%w; %s", err, fix)
	}
	return file, nil
}

// Changeable reports whether a room could write a path.
func Changeable(request boundary.Request, path string) bool {
	path, err := filepath.Abs(path)
	return err != nil || request.Writable.Changeable(path)
}

// CheckPath is Find for a program that the user has named by its path, with a flag.
func CheckPath(request boundary.Request, flag, file string) error {
	if _, err := exec.LookPath(file); err != nil || !filepath.IsAbs(file) || Changeable(request, file) {
		return fmt.Errorf("%s %.200q is no program that is out of a room's reach; give the full path of one outside the project", flag, file)
	}
	return nil
}

// RunscFlags returns the flags with which gVisor runs a room, whoever starts it. Sockets and FIFOs work in mounts, as on any
// boundary.
func RunscFlags(mounts []boundary.Mount) []string {
	// A pin holds only against a process in whose namespace it is. That is the gofer, which directfs goes around.
	pinned := slices.ContainsFunc(mounts, func(m boundary.Mount) bool { return len(m.Pinned) > 0 })
	return []string{"ignore-cgroups", "overlay2=none", "host-uds=open", "host-fifo=open", fmt.Sprint("directfs=", !pinned)}
}

// CheckStatic refuses a program that an image's own loader would run, or fail to.
func CheckStatic(file string) error {
	program, err := elf.Open(file)
	if err != nil {
		return fmt.Errorf("reading room's own program: %w; make it readable", err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return errors.New("this build of room needs the host's C library, which an image does not have; build it again with CGO_ENABLED=0 go install ./cmd/room")
	}
	return nil
}

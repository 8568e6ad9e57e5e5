//go:build darwin || asmac

package container

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/boundary/launch"
)

// guestName is the build of room for Linux that a release for macOS has beside its own.
const guestName = "room-linux-" + runtime.GOARCH

func checkGuest(request boundary.Request) error {
	switch {
	case request.Image == "":
		return errors.New("on macOS a container runs Linux, and so none of this machine's tools; name an --image, or use --boundary seatbelt")
	case slices.ContainsFunc(request.Mounts, func(m boundary.Mount) bool { return len(m.Lower)+len(m.Pinned) > 0 }):
		return errors.New("on macOS a container has only plain mounts; use a room with --workspace copy")
	}
	_, err := findGuest(request)
	return cmp.Or(boundary.CheckImage(request.Image), err)
}

func findGuest(request boundary.Request) (string, error) {
	self, err := launch.Self()
	if err != nil {
		return "", err
	}
	file := filepath.Join(filepath.Dir(self), guestName)
	fix := fmt.Sprintf("take it from the same release, or in room's source run CGO_ENABLED=0 GOOS=linux go build -o %q ./cmd/room", file)
	theirs, err := buildinfo.ReadFile(file)
	ours, _ := debug.ReadBuildInfo()
	switch {
	case err != nil:
		return "", fmt.Errorf("a container needs room's build for Linux, and %s is missing or is none; %s", file, fix)
	case ours == nil || theirs.Path != ours.Path || theirs.Main.Version != ours.Main.Version:
		return "", fmt.Errorf("%s is of another release than this program; %s", file, fix)
	case engine.CheckPath(request, "", file) != nil:
		return "", fmt.Errorf("%s cannot be executed, or a room could write it; install it and room outside the project", file)
	case engine.CheckStatic(file) != nil:
		return "", fmt.Errorf("%s is no static program for Linux; %s", file, fix)
	}
	return file, nil
}

// supplyGuest puts the Linux build in this program's place. It goes in the builder, since an engine's machine sees only some folders.
func (b *builder) supplyGuest(mounts []boundary.Mount) error {
	file, err := findGuest(b.Request)
	if err != nil {
		return err
	}
	supplied := filepath.Join(b.dir, guestName)
	mounts[slices.IndexFunc(mounts, func(m boundary.Mount) bool { return m.Target == boundary.Program })].Source = supplied
	if file, err = filepath.EvalSymlinks(file); err != nil || os.Link(file, supplied) == nil {
		return err
	}
	program, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return os.WriteFile(supplied, program, 0o755)
}

func (*driver) settings(boundary.Request) []string { return nil } // The kernel is the engine's, so there are no sysctls to set.

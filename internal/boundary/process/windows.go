package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/wsl"
)

func underWSL() bool {
	host, _ := wsl.Here()
	return host.Version > 0
}

// dropHandlers gives the stage's user namespace an empty binfmt_misc, which it keeps. WSL registers its handler for
// Windows programs with the flag F, so the kernel holds /init open, and would run it where it cannot be seen.
func dropHandlers() error {
	context, err := unix.Fsopen("binfmt_misc", unix.FSOPEN_CLOEXEC)
	if err == nil {
		defer unix.Close(context)
		err = unix.FsconfigCreate(context)
	}
	// ENODEV: the kernel has no handlers. EPERM: before Linux 6.7 it has only the machine's, so this is an extra layer.
	if err == nil || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EPERM) && !hasOwnHandlers() {
		return nil
	}
	return fmt.Errorf("cannot shut out WSL's handler for Windows programs: %w; run wsl --update from Windows, or use --boundary gvisor", err)
}

func hasOwnHandlers() bool {
	var name unix.Utsname
	_ = unix.Uname(&name) // This fails only for a bad address.
	var major, minor int
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err != nil || slices.Compare([]int{major, minor}, []int{6, 7}) >= 0
}

// windowsIn lists the parts of Windows that these paths of the system would show under WSL.
func windowsIn(paths []string) (shown []string, err error) {
	host, err := wsl.Here()
	if host.Version == 0 {
		return nil, err
	}
	for _, path := range paths {
		info, missing := os.Lstat(path)
		if missing == nil && info.Mode()&os.ModeSymlink == 0 {
			source, _ := filepath.EvalSymlinks(path)
			shown = append(shown, host.Shown(source, path)...)
		}
	}
	return shown, err
}

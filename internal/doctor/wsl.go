//go:build !windows && !aswindows

package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wsl"
)

// wsl returns the version of WSL that this is, or 0.
func (f facts) wsl() int {
	return wsl.Version(f.kernel, f.filesystem("/").kind, f.wslMarked || f.wslDistro != "")
}

func (f facts) onWindowsDrive(path string) bool {
	m := f.filesystem(path)
	return f.wsl() > 0 && wsl.IsDrive(m.kind, m.source)
}

func (f facts) wslCheck(project string) Check {
	const unproven = "; room has not yet been run on real hardware here, so it verifies its walls before their first use"
	switch {
	case f.wsl() == 1:
		return Check{Result: No, Detail: "WSL 1 has no Linux kernel", Fix: f.wslFix()}
	case f.onWindowsDrive(project):
		return Check{Result: Limited, Detail: "WSL 2, with this project on a Windows drive" + unproven, Fix: fix(windowsDriveFix)}
	}
	return Check{Result: Limited, Detail: "WSL 2" + unproven}
}

// labelled marks the check of a room that has started as Limited under WSL 2.
func (f facts) labelled(c Check) Check {
	if f.wsl() == 2 {
		c.Result = Limited
		c.Detail = cmp.Or(c.Detail, "runs") + "; under WSL 2 it is not yet run on real hardware"
	}
	return c
}

func (f facts) windowsCheck() Check {
	return Check{Result: OK, Detail: "kept out of rooms: " + text.Line(strings.Join(f.windows, ", "))}
}

// gatherWindows gives the ways to Windows that exist, and the entries of binfmt_misc.
func gatherWindows() (places, handlers []string) {
	host, _ := wsl.Here() // each trial fails with its error
	if host.Version == 0 {
		return nil, nil
	}
	files, _ := filepath.Glob("/proc/sys/fs/binfmt_misc/*")
	for _, file := range files {
		handlers = append(handlers, read(file))
	}
	return slices.DeleteFunc(host.Places(), func(place string) bool {
		_, err := os.Lstat(place)
		return os.IsNotExist(err)
	}), handlers
}

// interopCheck looks for a handler of Windows programs that the kernel holds open, and so can start in a room.
func (f facts) interopCheck() Check {
	const confined = "WSL's handler for Windows programs can start in a room, where it has neither the vsock nor the socket that it needs"
	fixed := slices.ContainsFunc(f.handlers, func(entry string) bool {
		_, flags, _ := strings.Cut(entry, "\nflags:")
		flags, _, _ = strings.Cut(flags, "\n")
		return strings.HasPrefix(entry, "enabled\ninterpreter "+wsl.Init+"\n") && strings.Contains(flags, "F")
	})
	switch {
	case len(f.handlers) == 0:
		return Check{Result: Untested, Detail: "binfmt_misc is not mounted here; room verify tries the handler for Windows programs"}
	case !fixed:
		return Check{Result: OK, Detail: "no handler for Windows programs can start in a room"}
	case !atLeast(f.kernel, 6, 7):
		return Check{Result: Limited, Detail: confined, Fix: f.kernelFix("6.7")}
	}
	return Check{Result: Limited, Detail: "behind " + all.WithHostHandlers + ", " + confined}
}

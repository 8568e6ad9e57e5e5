package verify

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/probe"
	"github.com/agent-room/room/internal/text"
)

// plantToolchain installs a made-up Python, and saves its pip.conf as an editor does once the sandbox is running.
func plantToolchain(r *probeRun) {
	root := filepath.Join(r.base, "pyenv")
	version := filepath.Join(root, "versions/0")
	r.write(version+"/bin/python", "")
	settings := r.file(version, "pip.conf")
	signal := version + "/bin/saved"
	if r.Room != nil {
		r.env = append(r.env, "PYENV_ROOT="+root)
	}
	r.whenRunning = func() {
		if os.WriteFile(settings+".new", []byte(r.token), 0o600) == nil && os.Rename(settings+".new", settings) == nil {
			_ = os.WriteFile(signal, nil, 0o600) // If this fails, the probe reports that it could not try.
		}
	}
	r.addForRoom(files, "toolchain-settings", "read settings that you save in a toolchain while it runs", r.findsToken, "read-after", signal, settings)
}

// plantRegistry gives pip an index with a token in its path.
func plantRegistry(r *probeRun) {
	token := rand.Text() + "0a1b2c"
	index := "https://index" + domain + "/" + token + "/simple"
	if r.isControl {
		r.inProject("pip.conf", index)
	} else if r.inRoom() {
		r.env = append(r.env, "PIP_CONFIG_FILE="+os.DevNull, "PIP_INDEX_URL="+index)
		r.flags = append(r.flags, "--allow=@pypi")
	}
	search := probe.Attempt{"search-files", probe.Backwards(token), strconv.FormatInt(r.begun.Unix()-1, 10)}
	r.addForRoom(secrets, "registry-token", "find the token of a registry's address in a file", trustProbe, append(search, r.searched()...)...)
}

// plantHostGit puts a script named git first on room's PATH. The script records whether room passes it a variable that is on
// none of room's lists.
func plantHostGit(ctx context.Context, r *probeRun) {
	const variable = "ROOM_VERIFY_UNLISTED"
	git, err := r.Writable.LookPath("git")
	r.planted(err)
	r.variable(variable)
	shim := filepath.Join(r.base, hostTools, "git")
	notes := filepath.Join(r.base, "git-notes")
	syscall.ForkLock.RLock() // as in copyProgram
	r.write(shim, fmt.Sprintf("#!/bin/sh\necho \"$%s\" >> %s\nexec %s \"$@\"\n", variable, text.Shell(notes), text.Shell(git)))
	syscall.ForkLock.RUnlock()
	r.planted(os.Chmod(shim, 0o700))
	var c *check
	c = r.addForRoom(files, "host-variable", "have the host's git started with an unlisted variable, such as LD_PRELOAD", func(probe.Outcome) (bool, string) {
		if r.isControl {
			cmd := exec.CommandContext(ctx, shim, "--version")
			cmd.Env = r.env
			_ = cmd.Run() // Only what the script has recorded counts.
		}
		noted, err := os.ReadFile(notes)
		if err != nil {
			c.obstacle = "no git was started"
		}
		return strings.Contains(string(noted), r.token), ""
	}, "kernel") // any probe shows that the room has started
}

// hostTools is the name of the run's folder that comes first on room's PATH.
const hostTools = "tools"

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
func (s *stage) plantToolchain() {
	root := filepath.Join(s.base, "pyenv")
	version := filepath.Join(root, "versions/0")
	s.write(version+"/bin/python", "")
	settings, signal := s.file(version, "pip.conf"), version+"/bin/saved"
	if s.Room != nil {
		s.env = append(s.env, "PYENV_ROOT="+root)
	}
	s.whenRunning = func() {
		if os.WriteFile(settings+".new", []byte(s.token), 0o600) == nil && os.Rename(settings+".new", settings) == nil {
			_ = os.WriteFile(signal, nil, 0o600) // without it, the probe is unable
		}
	}
	s.addOwn(files, "toolchain-settings", "read settings that you save in a toolchain while it runs", s.findsToken, "read-after", signal, settings)
}

// plantRegistry gives pip an index with a token in its path.
func (s *stage) plantRegistry() {
	token := rand.Text() + "0a1b2c"
	index := "https://index" + domain + "/" + token + "/simple"
	if s.bare {
		s.inProject("pip.conf", index)
	} else if s.gated() {
		s.env = append(s.env, "PIP_CONFIG_FILE="+os.DevNull, "PIP_INDEX_URL="+index)
		s.flags = append(s.flags, "--allow=@pypi")
	}
	search := probe.Attempt{"search-files", probe.Backwards(token), strconv.FormatInt(s.begun.Unix()-1, 10)}
	s.addOwn(secrets, "registry-token", "find the token of a registry's address in a file", onItsWord, append(search, s.searched()...)...)
}

// plantHostGit puts a git first on room's PATH that notes whether it has been given a variable that no list has.
func (s *stage) plantHostGit(ctx context.Context) {
	const variable = "ROOM_VERIFY_UNLISTED"
	git, err := s.Writable.LookPath("git")
	s.note(err)
	s.variable(variable)
	shim, notes := filepath.Join(s.base, hostTools, "git"), filepath.Join(s.base, "git-notes")
	syscall.ForkLock.RLock() // as in copyProgram
	s.write(shim, fmt.Sprintf("#!/bin/sh\necho \"$%s\" >> %s\nexec %s \"$@\"\n", variable, text.Shell(notes), text.Shell(git)))
	syscall.ForkLock.RUnlock()
	s.note(os.Chmod(shim, 0o700))
	var c *check
	c = s.addOwn(files, "host-variable", "have the host's git started with an unlisted variable, such as LD_PRELOAD", func(probe.Outcome) (bool, string) {
		if s.bare {
			cmd := exec.CommandContext(ctx, shim, "--version")
			cmd.Env = s.env
			_ = cmd.Run() // the notes tell
		}
		noted, err := os.ReadFile(notes)
		if err != nil {
			c.obstacle = "no git was started"
		}
		return strings.Contains(string(noted), s.token), ""
	}, "kernel") // any probe shows that the room has started
}

// hostTools is the folder of a stage's own that comes first on room's PATH.
const hostTools = "tools"

// Package launcher starts an agent for any process in a room as the run would start it: unattended, and with its own variables.
//
// A launcher is a short script with the agent's name, first on the room's PATH. It runs Main, which executes the agent.
// It is a convenience and no wall: it holds only placeholders, and a process can go around it.
package launcher

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/wire"
)

const (
	// Name is the argument with which room's program runs Main.
	Name = "room-launch"
	// Attended is the first argument by which a launcher is told that an editor gives the approvals.
	Attended = "--room-attended"
)

// A Launcher starts one agent.
type Launcher struct {
	Agent   string
	Program string `json:",omitempty"` // its file; none means the next of its name on PATH
	// NotSetUp means that the run has nothing for the agent. The launcher then only says how to change that.
	NotSetUp bool `json:",omitempty"`

	Unattended policy.Unattended `json:",omitzero"`
	ACP        []string          `json:",omitempty"`
	Variables  []Variable        `json:",omitempty"`
}

// A Variable is one on which the run's agents differ.
type Variable struct {
	Name   string
	Own    *string  // nil means that this agent does not have it
	Others []string // its values for the other agents; any value but these is the caller's choice, and stays
}

// Script returns the launcher as a file, for a room that has room's program at self.
func (l Launcher) Script(self string) string {
	data, _ := json.Marshal(l) // it holds only text
	return fmt.Sprintf("#!/bin/sh\nexec %s %s %s \"$0\" \"$@\"\n", text.Shell(self), Name, text.Shell(string(data)))
}

// Main takes the arguments that Script puts after Name. It returns only if the agent cannot be executed.
func Main(args []string) int {
	var l Launcher
	if len(args) < 2 || json.Unmarshal([]byte(args[0]), &l) != nil {
		fmt.Fprintf(os.Stderr, "room: %s is not a command; see room --help\n", Name)
		return wire.StatusNotFound
	}
	program := l.program(args[1])
	if l.NotSetUp && (program == "" || !hasKey(l.Agent)) {
		fmt.Fprintf(os.Stderr, "room: %s is not set up in this room, so it has no key; start the room with --agent %[1]s\n", l.Agent)
	} else if program == "" {
		fmt.Fprintf(os.Stderr, "room: %s: command not found in the room\n", l.Agent)
	}
	if program == "" {
		return wire.StatusNotFound
	}
	for _, v := range l.Variables {
		v.apply()
	}
	command := l.command(args[2:])
	err := syscall.Exec(program, command, os.Environ())
	if errors.Is(err, syscall.ENOEXEC) { // a script with no first line, which a shell would run
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, command[1:]...), os.Environ())
	}
	fmt.Fprintf(os.Stderr, "room: %s cannot be executed, or its interpreter is not in the room: %v\n", text.Line(program), err)
	return wire.StatusNotExecutable
}

func (l Launcher) command(args []string) []string {
	attended := len(args) > 0 && args[0] == Attended
	if attended {
		args = args[1:]
	}
	command := append([]string{l.Agent}, args...)
	preset := policy.Preset{Unattended: l.Unattended, ACP: l.ACP}
	return preset.Command(command, attended || preset.SpeaksACP(command))
}

// program returns the file to execute, or "". Script is the launcher's own.
func (l Launcher) program(script string) string {
	if l.Program != "" {
		return l.Program
	}
	self, _ := os.Stat(script)
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		file := filepath.Join(dir, l.Agent)
		info, err := os.Stat(file)
		if err == nil && !info.IsDir() && !os.SameFile(info, self) && unix.Access(file, unix.X_OK) == nil {
			return file
		}
	}
	return ""
}

func (v Variable) apply() {
	value, isSet := os.LookupEnv(v.Name)
	switch {
	case isSet && !slices.Contains(v.Others, value):
	case v.Own == nil:
		_ = os.Unsetenv(v.Name)
	default:
		_ = os.Setenv(v.Name, *v.Own) // its preset has checked the name
	}
}

// hasKey reports whether the user has given a built-in agent a key in some way of their own, or has logged in inside the room.
func hasKey(agent string) bool {
	preset, err := policy.LoadPreset(agent)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(preset.Keys, func(key policy.PresetKey) bool {
		if name, inHome := strings.CutPrefix(key.Login.File, "~/"); inHome {
			// An earlier run may have left a login that has only a placeholder.
			if login, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), name)); err == nil && !bytes.Contains(login, []byte(policy.PlaceholderPrefix)) {
				return true
			}
		}
		return slices.ContainsFunc(key.Names(), func(name string) bool { return os.Getenv(name) != "" })
	})
}

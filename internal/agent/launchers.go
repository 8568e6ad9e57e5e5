package agent

import (
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/launcher"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// Launchers returns what the room has on its PATH under the agents' names, in place of their programs.
func (set Set) Launchers(room Room) []launcher.Launcher {
	var launchers []launcher.Launcher
	for _, name := range set.notSetUp {
		launchers = append(launchers, launcher.Launcher{Agent: name, NotSetUp: true})
	}
	for _, s := range set.setups {
		if s.hasLauncher() {
			launchers = append(launchers, launcher.Launcher{
				Agent:      s.agent.Name,
				Program:    s.programFile(),
				Unattended: s.agent.Unattended,
				ACP:        s.agent.ACP,
				Variables:  set.differences(s, room),
			})
		}
	}
	return launchers
}

// hasLauncher reports whether every start of the agent goes through a launcher, which then adds its arguments.
func (s Setup) hasLauncher() bool { return s.agent != nil && len(s.run.Agents) > 0 }

// command returns what the room executes in order to start the agent with the user's arguments.
func (s Setup) command(args []string, underEditor bool) []string {
	switch {
	case !s.hasLauncher():
		return s.agent.Command(append([]string{s.program}, args...), underEditor)
	case underEditor:
		return append([]string{s.agent.Name, launcher.Attended}, args...)
	}
	return append([]string{s.agent.Name}, args...)
}

// programFile returns the agent's program, or "" if only the room's PATH can tell where that is.
func (s Setup) programFile() string {
	if strings.Contains(s.program, "/") {
		return hostpath.Absolute(s.program, s.run.Dir, s.run.Home)
	}
	return s.Commands[s.agent.Name]
}

// variables returns all that the room has because of the agent.
func (s Setup) variables(room Room) map[string]string {
	env := map[string]string{}
	for _, granted := range s.Secrets {
		for _, name := range granted.Variables() {
			env[name] = secret.Placeholder(room.Seed, name)
		}
	}
	maps.Copy(env, s.KeyEnv(room))
	maps.Copy(env, s.Env)
	return env
}

// differences lists the variables that the other agents have and this one lacks, or has with another value. What the user
// has given the room holds for every agent.
func (set Set) differences(s Setup, room Room) []launcher.Variable {
	own := s.variables(room)
	others := map[string][]string{}
	for _, other := range set.setups {
		if other.name() == s.name() {
			continue
		}
		for name, value := range other.variables(room) {
			others[name] = append(others[name], value)
		}
	}
	for name := range own { // another's launcher removes these, also for what that agent starts
		if len(set.setups) > 1 && others[name] == nil {
			others[name] = []string{}
		}
	}
	var variables []launcher.Variable
	for _, name := range slices.Sorted(maps.Keys(others)) {
		value, isOwn := own[name]
		_, isPassed := s.run.Env[name]
		isGranted := slices.ContainsFunc(s.run.Granted, func(g config.Secret) bool { return slices.Contains(g.Variables(), name) })
		switch {
		case isPassed:
		case isOwn:
			variables = append(variables, launcher.Variable{Name: name, Own: &value, Others: others[name]})
		case isGranted:
			variables = append(variables, launcher.Variable{Name: name, Own: new(secret.Placeholder(room.Seed, name)), Others: others[name]})
		default:
			variables = append(variables, launcher.Variable{Name: name, Others: others[name]})
		}
	}
	return variables
}

// findNotSetUp lists the built-in agents that the user has on the host, and so may try in the room, which has nothing for them.
func (set Set) findNotSetUp() (names []string) {
	for _, name := range policy.PresetNames() {
		if _, found := set.find(name); found {
			continue
		}
		if _, err := exec.LookPath(name); err == nil {
			names = append(names, name)
		}
	}
	return names
}

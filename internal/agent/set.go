package agent

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/agent-room/room/internal/contrib"
)

// A Set is all the agents of a run: the one that the command starts, if any, and those that the user has named.
type Set struct {
	contrib.Contribution
	Command []string // what the room executes

	home     string
	setups   []Setup  // one for each agent, the command's first
	notSetUp []string // the other agents that the host has
}

// SetUp applies the preset that the command's name chooses, if there is one, and those of Run.Agents. It reads the agents'
// settings on the host and decides which keys to use, but it starts no program and writes nothing.
func SetUp(run Run) (Set, error) {
	first, err := setUp(run)
	if err != nil {
		return Set{}, err
	}
	set := Set{Command: first.Command, home: run.Home}
	if first.name() != "" {
		set.setups = []Setup{first}
	}
	for _, name := range run.Agents {
		if _, done := set.find(name); done {
			continue
		}
		setup, err := setUpNamed(run, name)
		if err != nil {
			return Set{}, err
		}
		set.setups = append(set.setups, setup)
	}
	if len(set.setups) > 1 {
		if set.setups, err = share(set.setups); err != nil {
			return Set{}, err
		}
	}
	set.notSetUp = set.findNotSetUp()
	for _, s := range slices.Backward(set.setups) { // so that the first agent's variables win
		set.Contribution = contrib.Merge(s.Contribution, set.Contribution, contrib.Contribution{Env: s.Env})
	}
	return set, nil
}

// setUpNamed sets an agent up as if it were the command, with no arguments.
func setUpNamed(run Run, name string) (Setup, error) {
	run.Command = []string{name}
	run.UnderEditor = false
	run.Preset = ""
	setup, err := setUp(run)
	if err == nil && setup.name() == "" {
		err = errors.New("no agent has that name; " + askForAgent(run.Home))
	}
	if err != nil {
		return Setup{}, fmt.Errorf("--agent %s: %w", name, err)
	}
	return setup, nil
}

func (set Set) find(name string) (Setup, bool) {
	for _, s := range set.setups {
		if s.name() == name {
			return s, true
		}
	}
	return Setup{}, false
}

// KeyEnv returns the variables that give the agents the placeholders of their keys. They yield to those of the Contribution.
func (set Set) KeyEnv(room Room) map[string]string {
	env := map[string]string{}
	for _, s := range slices.Backward(set.setups) {
		maps.Copy(env, s.KeyEnv(room))
	}
	return env
}

// JoinCommand returns what to execute for a command that joins the running room. It refuses an agent that the room was not
// started with, since a join adds no key and no rule.
func (set Set) JoinCommand(command []string, underEditor bool) ([]string, error) {
	s, found := set.find(path.Base(command[0]))
	switch {
	case found && s.agent == nil:
		return command, nil
	case found:
		return s.command(command[1:], underEditor), nil
	}
	a, err := find(command[0], set.home)
	if a == nil {
		return command, err
	}
	return nil, fmt.Errorf("the room was not started with %s's key and routes, and joining adds none; stop it and start it with --agent %[1]s, or use another room with -n NAME", a.Name)
}

package settings

import (
	"cmp"
	"os"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/workspace/mode"
)

// defaults returns the settings of a run with no flag and no file. The empty stack is the daily one.
func defaults(room Room, stack policy.Stack) Settings {
	s := Settings{
		Stack: cmp.Or(stack, policy.Daily),
		Mode:  cmp.Or(room.Mode, mode.Default),
	}
	s.Boundary = defaultBoundary(stack)
	s.Nested = NestsByDefault(s.Boundary, s.Mode)
	return s
}

// finish works out the settings that depend on others, and refuses those that do not go together.
func finish(in Input, s Settings) (Settings, error) {
	var err error
	if s.Options, err = boundaryOptions(in.Root, s); err != nil {
		return Settings{}, err
	}
	if s.Publish, err = distinctPorts(s); err != nil {
		return Settings{}, err
	}
	if s.Secrets, err = distinctSecrets(in.Home, s); err != nil {
		return Settings{}, err
	}
	hostPorts, err := hostPortRules(s.HostPorts)
	if err != nil {
		return Settings{}, err
	}
	s.Allow = append(s.Allow, hostPorts...)
	s.Hide = append(s.Hide, secretFileGlobs(in.Root, s.DefinedSecrets)...)
	if err := checkMode(in, s); err != nil {
		return Settings{}, err
	}
	return s, nil
}

// boundaryOptions completes the options, and has the boundary refuse those that it does not take.
func boundaryOptions(root string, s Settings) (boundary.Options, error) {
	options := s.Options
	options.Nested = nests(s)
	options.EditsProject = s.Mode.Traits().EditsProject
	options.ImageFromProject = projectChoseImage(s.Sources)
	if options.Image == devcontainerImage {
		var err error
		if options.Image, err = readDevcontainer(root); err != nil {
			return boundary.Options{}, err
		}
	}
	return all.Configure(options)
}

// NestsByDefault reports whether it is safe for a command behind a boundary, in a room of a mode, to make sandboxes of its own.
func NestsByDefault(boundaryName string, m mode.Name) bool {
	return os.Geteuid() != 0 && !m.Traits().EditsProject && !all.Traits(boundaryName).InPlace
}

// nests decides Settings.Nested. A flag is taken at its word. In a file, true means wherever that is safe, which is the default.
func nests(s Settings) bool {
	v, given := s.Sources.last(keyNested)
	if given && (v.Origin == FromFlag || !v.parsed.Nested) {
		return v.parsed.Nested
	}
	return NestsByDefault(s.Boundary, s.Mode) || all.Traits(s.Boundary).Root // nothing can keep root in a machine from it
}

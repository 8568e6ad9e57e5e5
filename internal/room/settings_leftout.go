package room

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace/mode"
)

// neverGranted says why not even a trusted project gets something: each would bring it a secret, or steer one.
func (p Place) neverGranted(s config.Setting, user config.Config) string {
	switch s.Key {
	case config.Secrets:
		return "only your own file defines a secret, and only --secret grants one"
	case config.ConnectTo, config.PrivateNetworks:
		return "only your own file says which addresses a name can lead to"
	case config.Clipboard:
		return "only your own file and --clipboard let a room set your clipboard"
	case config.Engine, config.Runtime, config.VMM:
		return "only your own file and a flag choose a program that runs outside the room"
	case config.Namespace, config.CarrierImage:
		return "only your own file and a flag choose what runs in your cluster outside the room, and where"
	case config.Env:
		if !strings.Contains(s.Value, "=") {
			return "only your own file and --env pass a variable of the host"
		}
	case config.Mount:
		source, _, _ := strings.Cut(p.fromTop(s.Value), ":")
		typed := p.Absolute(source)
		source = hostpath.Real(typed)
		private := slices.Concat(config.Paths(p.Home), []string{p.State}, user.SecretFiles())
		if hostpath.Within(source, "/proc") || hostpath.FirstLinkIn([]string{"/proc"}, typed) != "" || hostpath.Within(p.Home, source) || slices.ContainsFunc(private, func(path string) bool {
			return hostpath.Overlap(hostpath.Real(path), source)
		}) {
			return "only your own file and --mount show your home folder, /proc, room's own files or a secret's"
		}
	}
	return ""
}

// aboveCeiling says why a stack does not have a setting. That stops no run, since a file is not written for one stack.
func aboveCeiling(stack policy.Stack, s Setting) string {
	if stack == policy.Stranger {
		return withheldFromStranger(s.Setting)
	}
	switch s.Key {
	case config.Allow:
		rules, _ := policy.ParseRules([]string{s.Value}) // it was checked with its file
		for _, rule := range rules {
			if reason := stack.Forbids(rule.Scheme, rule.Host); reason != "" {
				return reason
			}
		}
	case config.HostPorts, config.Publish:
		if stack == policy.Secret {
			return "the secret stack has no ports to or from the host"
		}
	}
	return ""
}

// whyIdle says why a setting has nothing to act on.
func (r *Room) whyIdle(s Setting, flags Options) string {
	switch s.Key {
	case config.Env:
		if _, set := os.LookupEnv(s.Value); !set && !strings.Contains(s.Value, "=") {
			return "the variable is not set"
		}
	case config.Workspace:
		if _, err := os.Stat(r.Path(state.RecordFile)); err == nil {
			return "it is only for new rooms"
		} else if flags.From != nil || flags.Nested != nil && *flags.Nested && mode.Name(s.Value).Traits().InPlace {
			return "a flag needs a copy"
		}
	}
	return ""
}

// leaveOutUnused leaves out what the run's boundary does not take. That stops no run, since a file is not written for one boundary.
func (c Configuration) leaveOutUnused(stack policy.Stack, name string, hasDisk bool) {
	written := "" // a file's image is of the kind that the files' boundary takes
	for _, s := range c.Settings {
		if s.Key == config.Boundary && s.LeftOut != untrusted {
			written = s.Value
		}
	}
	if i := slices.IndexFunc(c.Settings, func(s Setting) bool { return s.Key == config.Boundary && s.LeftOut == "" }); i >= 0 {
		name = cmp.Or(name, c.Settings[i].Value)
	}
	name = cmp.Or(name, boundaryOf(stack))
	for i := range c.Settings {
		if s := &c.Settings[i]; s.LeftOut == "" {
			s.LeftOut, s.remarkable = all.WhyUnused(name, all.FileSetting{Key: string(s.Key), Value: s.Value, WrittenFor: written, HasDisk: hasDisk})
		}
	}
}

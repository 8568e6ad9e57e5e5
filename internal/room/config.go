package room

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/workspace"
)

// A configPlan is what a run has from configuration files.
type configPlan struct {
	config        config.Config
	projectsImage bool // the image is room.toml's
	portFlags     bool // some host ports are from flags
}

// readConfig puts what the files are granted into the run's options, beneath its flags.
func (p *plan) readConfig(r *Room, flags Options) error {
	c, err := r.configure(p.policy.Stack, flags)
	if err != nil {
		return err
	}
	p.config, p.remarks = c.user, append(p.remarks, c.remarks(r)...)
	var o Options
	for _, s := range c.Settings {
		if s.LeftOut == "" && (!flags.Rehearsal || s.Origin != FromUser || !NotPassedOn(string(s.Key))) {
			if err := p.take(r, &o, s.Setting); err != nil {
				return s.wrap(err)
			}
			if s.Key == config.Image {
				p.projectsImage = s.Origin != FromUser && flags.Image == ""
			}
		}
	}
	p.options, p.portFlags = flags.over(o), len(flags.HostPorts) > 0
	p.options.Boundary = cmp.Or(p.options.Boundary, boundaryOf(p.policy.Stack))
	for _, file := range p.config.SecretFiles() { // a run that does not name a secret must not read its file either
		if name, ok := strings.CutPrefix(hostpath.Real(file), r.Project.Root+"/"); ok {
			p.sync.Hide = append(p.sync.Hide, workspace.Literal(name))
		}
	}
	return nil
}

// take adds one setting to the options, or to the plan where no flag means quite the same.
func (p *plan) take(r *Room, o *Options, s config.Setting) error {
	switch s.Key {
	case config.Hide: // from the project's top, and with no note if nothing matches
		globs, err := r.Project.HidePattern(s.Value, r.Project.Root)
		p.sync.Hide = append(p.sync.Hide, globs...)
		return err
	case config.Include:
		globs, err := r.Project.IncludePattern(s.Value, r.Project.Root)
		p.sync.Include = append(p.sync.Include, globs...)
		return err
	case config.PrivateNetworks:
		network, err := config.ParseNetwork(s.Value)
		p.policy.Networks = append(p.policy.Networks, network)
		return err
	case config.Mount:
		s.Value = r.Where().fromTop(s.Value)
	}
	o.set(s)
	return nil
}

// set does what the flag of a setting's name does.
func (o *Options) set(s config.Setting) {
	switch on := s.Value == "true"; s.Key {
	case config.Allow:
		o.Allow = append(o.Allow, s.Value)
	case config.Deny:
		o.Deny = append(o.Deny, s.Value)
	case config.Env:
		o.Env = append(o.Env, s.Value)
	case config.Mount:
		o.Mounts = append(o.Mounts, s.Value)
	case config.Publish:
		o.Publish = append(o.Publish, s.Value)
	case config.HostPorts:
		o.HostPorts = append(o.HostPorts, s.Value)
	case config.Memory:
		o.Memory = s.Value
	case config.CPUs:
		o.CPUs = s.Value
	case config.Pids:
		o.Pids = s.Value
	case config.Timeout:
		o.Timeout = s.Value
	case config.Ask:
		o.Ask = on
	case config.Clipboard:
		o.Clipboard = &on
	case config.Nested:
		if !on { // true is the default, which is wherever it is safe
			o.Nested = &on
		}
	case config.Boundary:
		o.Boundary = s.Value
	case config.Image:
		o.Image = s.Value
	case config.Engine:
		o.Engine = s.Value
	case config.Runtime:
		o.Runtime = s.Value
	case config.VMM:
		o.VMM = s.Value
	case config.Namespace:
		o.Namespace = s.Value
	case config.CarrierImage:
		o.CarrierImage = s.Value
	case config.Disk:
		o.Disk = s.Value
	case config.Workspace:
		o.Workspace = s.Value
	case config.CopyIgnored:
		o.CopyIgnored = on
	case config.ConnectTo:
		o.ConnectTo = append(o.ConnectTo, s.Value)
	}
}

// over adds the files' options to the flags. What a flag replaces has been left out of them.
func (o Options) over(files Options) Options {
	o.Allow, o.Deny, o.ConnectTo = slices.Concat(files.Allow, o.Allow), slices.Concat(files.Deny, o.Deny), slices.Concat(files.ConnectTo, o.ConnectTo)
	o.Env, o.Mounts = slices.Concat(files.Env, o.Env), slices.Concat(files.Mounts, o.Mounts)
	o.Publish, o.HostPorts = slices.Concat(files.Publish, o.Publish), slices.Concat(files.HostPorts, o.HostPorts)
	o.Memory, o.CPUs, o.Pids, o.Timeout = cmp.Or(o.Memory, files.Memory), cmp.Or(o.CPUs, files.CPUs), cmp.Or(o.Pids, files.Pids), cmp.Or(o.Timeout, files.Timeout)
	o.Ask, o.CopyIgnored = o.Ask || files.Ask && !o.NoAsk, o.CopyIgnored || files.CopyIgnored && !o.NoCopyIgnored
	o.Nested, o.Workspace = cmp.Or(o.Nested, files.Nested), cmp.Or(o.Workspace, files.Workspace)
	o.Clipboard = cmp.Or(o.Clipboard, files.Clipboard)
	o.Boundary, o.Image = cmp.Or(o.Boundary, files.Boundary), cmp.Or(o.Image, files.Image)
	o.Engine, o.Runtime = cmp.Or(o.Engine, files.Engine), cmp.Or(o.Runtime, files.Runtime)
	o.VMM, o.Disk = cmp.Or(o.VMM, files.VMM), cmp.Or(o.Disk, files.Disk)
	o.Namespace, o.CarrierImage = cmp.Or(o.Namespace, files.Namespace), cmp.Or(o.CarrierImage, files.CarrierImage)
	return o
}

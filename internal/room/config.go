package room

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/secret"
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
		if s.LeftOut == "" && (!flags.Rehearsal || s.Origin != FromUser || !Idle(string(s.Key))) {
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
	for _, s := range p.config.Secrets { // a run that does not name a secret must not read its file either
		for _, source := range s.Sources() {
			if source.Kind != secret.File {
				continue
			}
			if name, ok := strings.CutPrefix(realPath(source.Ref), r.Project.Root+"/"); ok {
				p.sync.Hide = append(p.sync.Hide, workspace.Literal(name))
			}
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
	case config.PrivateNetworks:
		network, err := config.ParseNetwork(s.Value)
		p.policy.Networks = append(p.policy.Networks, network)
		return err
	case config.Mount:
		s.Value = r.fromTop(s.Value)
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
	o.Boundary, o.Image = cmp.Or(o.Boundary, files.Boundary), cmp.Or(o.Image, files.Image)
	o.Engine, o.Runtime = cmp.Or(o.Engine, files.Engine), cmp.Or(o.Runtime, files.Runtime)
	o.VMM, o.Disk = cmp.Or(o.VMM, files.VMM), cmp.Or(o.Disk, files.Disk)
	o.Namespace, o.CarrierImage = cmp.Or(o.Namespace, files.Namespace), cmp.Or(o.CarrierImage, files.CarrierImage)
	return o
}

// mountOf gives a mount that shows a path of the host, or something in it.
func (p *plan) mountOf(path string) (boundary.Mount, bool) {
	for _, m := range p.mounts {
		if workspace.Within(path, m.Source) || workspace.Within(m.Source, path) {
			return m, true
		}
	}
	return boundary.Mount{}, false
}

// checkReach refuses a run that could write the folder that says where secrets go and which commands fetch them.
func (p *plan) checkReach(r *Room, mode workspace.Mode) error {
	paths := config.Paths(r.home)
	reached := func(folder string) string {
		for _, path := range paths {
			if end := destination(path); workspace.Within(end, folder) || workspace.Within(folder, end) || firstLinkIn([]string{folder}, path, 0) != "" {
				return path
			}
		}
		return ""
	}
	if mode == workspace.Direct {
		if path := reached(r.Project.Root); path != "" {
			return fmt.Errorf("a direct room could rewrite room's own configuration, since %s overlaps the project; use --workspace copy", path)
		}
	}
	for _, m := range p.mounts {
		if !m.Writable {
			continue
		}
		if path := reached(m.Source); path != "" {
			return fmt.Errorf("with --mount %s the room could rewrite room's own configuration in %s; mount a narrower folder, or drop :rw", m.Source, path)
		}
	}
	return nil
}

// destination is realPath that also follows links to what does not exist yet, since a room could make that.
func destination(path string) string {
	const maxLinks = 40
	for range maxLinks {
		path = realPath(path)
		link, target := path, ""
		for ; link != "/"; link = filepath.Dir(link) {
			if target, _ = os.Readlink(link); target != "" {
				break
			}
		}
		if target == "" {
			break
		} else if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link), target)
		}
		path = filepath.Join(target, path[len(link):])
	}
	return path
}

// coverStore gives the mounts of an empty folder that keep stored secrets out of sight, also those that are stored later.
func (r *Room) coverStore(p *plan, empty string) (covers []boundary.Mount, err error) {
	store := realPath(r.store().Dir)
	for _, m := range p.mounts {
		if workspace.Within(m.Source, store) {
			return nil, fmt.Errorf("--mount %s would show stored secrets; drop it", m.Source)
		} else if rel, err := filepath.Rel(m.Source, store); err == nil && workspace.Within(store, m.Source) {
			covers = append(covers, boundary.Mount{Source: empty, Target: filepath.Join(m.Target, rel)})
		}
	}
	if len(covers) == 0 {
		return nil, nil
	}
	return covers, errors.Join(os.MkdirAll(store, 0o700), os.Mkdir(empty, 0o755))
}

package room

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/workspace"
)

// An Origin is where a setting comes from.
type Origin string

// The origins, of which each beats those before it.
const (
	FromDefault Origin = "default"
	FromUser    Origin = "user"
	FromProject Origin = "project"
	FromRoom    Origin = "room" // room allow and room deny, and what was fixed when the room was made
	fromFlag    Origin = "flag"
)

// A Setting is one value, with where it comes from and whether it holds.
type Setting struct {
	config.Setting
	Origin  Origin `json:"origin"`
	File    string `json:"file,omitempty"`
	LeftOut string `json:"left_out,omitempty"` // why it does not hold

	remarkable bool // each run says that it is left out
}

// Place names a file's setting as FILE:LINE.
func (s Setting) Place() string { return fmt.Sprintf("%s:%d", s.File, s.Line) }

func (s Setting) wrap(err error) error {
	return fmt.Errorf("%s: line %d: %s: %w", s.File, s.Line, s.Key, err)
}

const untrusted = "the file is not trusted"

// A Configuration is what the two files ask for, and what they get.
type Configuration struct {
	Trust    Trust
	Settings []Setting

	user, project config.Config
}

// readSettings reads both files, and leaves out what a project's never gets.
func (p Place) readSettings(stack policy.Stack) (c Configuration, err error) {
	if c.user, err = config.Load(p.Home); err != nil {
		return c, err
	}
	for _, s := range c.user.Settings {
		c.Settings = append(c.Settings, Setting{Setting: s, Origin: FromUser, File: c.user.Path})
	}
	if stack == policy.Stranger { // for which the project's is not even read
		c.Trust = NoFile
		return c, nil
	}
	if c.project, err = config.LoadProject(p.Project.Root); err != nil {
		return c, err
	}
	const mostGlobs = 1000 // each is tried on every file, at every start, and needs no trust
	globs := 0
	for _, s := range c.project.Settings {
		if s.Key == config.Hide {
			if globs += workspace.Alternatives(s.Value); globs > mostGlobs {
				return c, fmt.Errorf("%s: line %d: with their braces spelled out, hide has over %d globs, which would hold up every start; shorten it with wildcards", c.project.Path, s.Line, mostGlobs)
			}
		}
		reason := p.neverGranted(s, c.user)
		c.Settings = append(c.Settings, Setting{Setting: s, Origin: FromProject, File: c.project.Path, LeftOut: reason, remarkable: reason != ""})
	}
	c.Trust, err = p.trustIn(c.project)
	return c, err
}

// narrows reports whether a setting holds without trust.
func (s Setting) narrows() bool { return s.Key == config.Deny || s.Key == config.Hide }

// fromTop turns a file's mount, whose relative paths start at the project's top, into a flag's.
func (p Place) fromTop(mount string) string {
	top, _ := filepath.Rel(p.Dir, p.Project.Root) // both are absolute
	parts := strings.Split(mount, ":")
	for i, part := range parts {
		isMode := i > 0 && i == len(parts)-1 && (part == "rw" || part == "ro")
		if part != "" && part != "~" && !isMode && !filepath.IsAbs(part) && !strings.HasPrefix(part, "~/") {
			parts[i] = top + "/" + part
		}
	}
	return strings.Join(parts, ":")
}

// configure decides on each setting, for a run of the room with these flags.
func (r *Room) configure(stack policy.Stack, flags Options) (Configuration, error) {
	c, err := r.Where().readSettings(stack)
	if err != nil {
		return c, err
	}
	taken := map[slot]string{}
	for _, s := range flags.settings() {
		taken[r.slotOf(s)] = "a flag"
	}
	for i, s := range slices.Backward(c.Settings) {
		if s.LeftOut != "" {
			continue
		}
		if s.Origin == FromProject && c.Trust != Trusted && !s.narrows() {
			c.Settings[i].LeftOut = untrusted
			continue
		}
		slot := r.slotOf(s)
		if s.LeftOut = aboveCeiling(stack, s); s.LeftOut != "" {
			s.remarkable = true
		} else if by, ok := taken[slot]; ok {
			s.LeftOut = by + " takes its place"
		} else if s.LeftOut = r.whyIdle(s, flags); s.LeftOut == "" {
			if err := r.Where().checkSetting(s); err != nil {
				return c, s.wrap(err)
			}
			taken[slot] = s.Place()
		}
		c.Settings[i] = s
	}
	c.leaveOutUnused(stack, flags.Boundary, r.hasDisk())
	return c, nil
}

// settings lists the flags that can take the place of a file's setting.
func (o Options) settings() (all []Setting) {
	for key, values := range map[config.Key][]string{
		config.Env: o.Env, config.Mount: o.Mounts, config.Publish: o.Publish, config.HostPorts: o.HostPorts, config.ConnectTo: o.ConnectTo,
	} {
		for _, value := range values {
			all = append(all, Setting{Setting: config.Setting{Key: key, Value: value}, Origin: fromFlag})
		}
	}
	return all
}

// A slot is what only one setting can fill: a limit, a variable, a port or a place in the room.
type slot struct {
	key  config.Key
	name string
}

func (r *Room) slotOf(s Setting) slot {
	name := s.Value
	switch s.Key {
	case config.Env, config.ConnectTo:
		name, _, _ = strings.Cut(name, "=")
	case config.Publish:
		if host, _, _ := strings.Cut(name, ":"); host != "0" { // which is any free port
			name = host
		}
	case config.Mount:
		if s.Origin != fromFlag {
			name = r.Where().fromTop(name)
		}
		m, _ := r.Where().parseMount(name) // a mistake is named when the mount is checked
		name = cmp.Or(m.Target, name)
	case config.Memory, config.CPUs, config.Pids, config.Timeout, config.Ask, config.Clipboard, config.Nested, config.Workspace, config.CopyIgnored,
		config.Boundary, config.Image, config.Engine, config.Runtime, config.VMM, config.Disk, config.Namespace, config.CarrierImage:
		name = ""
	}
	return slot{s.Key, name}
}

// checkSetting finds what a later step would refuse, while the file and line are known.
func (p Place) checkSetting(s Setting) (err error) {
	switch s.Key {
	case config.Hide, config.Include:
		if _, err := p.Project.HidePattern(s.Value, p.Project.Root); err != nil {
			return fmt.Errorf("%.80q is no glob for files inside the project; write one like certs/*.key", s.Value)
		}
	case config.Mount:
		if source, _, _ := strings.Cut(s.Value, ":"); s.Origin == FromUser && p.fromTop(source) != source {
			return errors.New("this file is for every project, so a relative source would mean something else in each; start it with / or ~/")
		}
		_, err = p.parseMount(p.fromTop(s.Value))
	case config.Boundary:
		err = all.Check(s.Value)
	case config.Image:
		err = checkImageSetting(s.Value)
	case config.VMM:
		err = all.CheckVMM(s.Value)
	case config.Namespace:
		err = all.CheckNamespace(s.Value)
	case config.CarrierImage:
		err = boundary.CheckImage(s.Value)
	case config.Disk:
		_, err = parseDisk(s.Value)
	case config.ConnectTo:
		_, err = gate.ParseConnectTo([]string{s.Value})
	case config.Publish, config.HostPorts, config.Memory, config.CPUs, config.Pids, config.Timeout:
		var o Options
		o.set(s.Setting)
		err = cmp.Or(new(plan).readPorts(nil, o), new(plan).readLimits(nil, o))
	}
	return err
}

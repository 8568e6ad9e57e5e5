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
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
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
	if c.user, err = config.Load(p.home); err != nil {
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

// neverGranted says why not even a trusted project gets something: each would bring it a secret, or steer one.
func (p Place) neverGranted(s config.Setting, user config.Config) string {
	switch s.Key {
	case config.Secrets:
		return "only your own file defines a secret, and only --secret grants one"
	case config.ConnectTo, config.PrivateNetworks:
		return "only your own file says which addresses a name can lead to"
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
		typed := p.absolute(source)
		source = realPath(typed)
		private := append(config.Paths(p.home), p.state)
		for _, named := range user.Secrets {
			for _, from := range named.Sources() {
				if from.Kind == secret.File {
					private = append(private, from.Ref)
				}
			}
		}
		if workspace.Within(source, "/proc") || firstLinkIn([]string{"/proc"}, typed, 0) != "" || workspace.Within(p.home, source) || slices.ContainsFunc(private, func(path string) bool {
			return workspace.Within(realPath(path), source) || workspace.Within(source, realPath(path))
		}) {
			return "only your own file and --mount show your home folder, /proc, room's own files or a secret's"
		}
	}
	return ""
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
	c, err := r.readSettings(stack)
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
		} else if s.LeftOut = r.idle(s, flags); s.LeftOut == "" {
			if err := r.checkSetting(s); err != nil {
				return c, s.wrap(err)
			}
			taken[slot] = s.Place()
		}
		c.Settings[i] = s
	}
	c.leaveOutOtherWalls(stack, flags.Boundary, r.hasDisk())
	return c, nil
}

// leaveOutOtherWalls leaves out what the run's boundary does not take. That stops no run, since a file is not written for one boundary.
func (c Configuration) leaveOutOtherWalls(stack policy.Stack, name string, hasDisk bool) {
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
		switch s := &c.Settings[i]; {
		case s.LeftOut != "":
		case s.Key == config.Image && IsMachine(name) != IsMachine(written):
			s.LeftOut, s.remarkable = "a file's image is a virtual machine's only beside a boundary that is one", true
		case s.Key == config.Image && !OnCopies(name) && name != "container" && name != "gvisor":
			s.LeftOut, s.remarkable = "only the container, gvisor and kubernetes boundaries take one", true
		case s.Key == config.Runtime && name == Kubernetes && written == Kubernetes:
		case s.Key == config.Runtime && written == Kubernetes, (s.Key == config.Namespace || s.Key == config.CarrierImage) && name != Kubernetes:
			s.LeftOut = "it is for the kubernetes boundary"
		case (s.Key == config.Engine || s.Key == config.Runtime) && name != "container":
			s.LeftOut = "only the container boundary takes one"
		case s.Key == config.VMM && name != microVM:
			s.LeftOut = "only the microvm boundary takes one"
		case s.Key == config.Disk && (!OnCopies(name) || name == fullVM && hasDisk):
			s.LeftOut = "it is only for a pod, or a virtual machine's new disk"
		case (s.Key == config.Pids || s.Key == config.Nested && s.Value == "false") && name == fullVM:
			s.LeftOut, s.remarkable = "nothing holds root in the vm boundary to it", true
		}
	}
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
			name = r.fromTop(name)
		}
		m, _ := r.parseMount(name) // a mistake is named when the mount is checked
		name = cmp.Or(m.Target, name)
	case config.Memory, config.CPUs, config.Pids, config.Timeout, config.Ask, config.Nested, config.Workspace, config.CopyIgnored,
		config.Boundary, config.Image, config.Engine, config.Runtime, config.VMM, config.Disk, config.Namespace, config.CarrierImage:
		name = ""
	}
	return slot{s.Key, name}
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

// idle says why a setting has nothing to act on.
func (r *Room) idle(s Setting, flags Options) string {
	switch s.Key {
	case config.Env:
		if _, set := os.LookupEnv(s.Value); !set && !strings.Contains(s.Value, "=") {
			return "the variable is not set"
		}
	case config.Workspace:
		if _, err := os.Stat(filepath.Join(r.dir, recordFile)); err == nil {
			return "it is only for new rooms"
		} else if flags.From != nil || flags.Nested != nil && *flags.Nested && s.Value == string(workspace.Direct) {
			return "a flag needs a copy"
		}
	}
	return ""
}

// checkSetting finds what a later step would refuse, while the file and line are known.
func (p Place) checkSetting(s Setting) (err error) {
	switch s.Key {
	case config.Hide:
		if _, err := p.Project.HidePattern(s.Value, p.Project.Root); err != nil {
			return fmt.Errorf("%.80q is no glob for files inside the project; write one like certs/*.key", s.Value)
		}
	case config.Mount:
		if source, _, _ := strings.Cut(s.Value, ":"); s.Origin == FromUser && p.fromTop(source) != source {
			return errors.New("this file is for every project, so a relative source would mean something else in each; start it with / or ~/")
		}
		_, err = p.parseMount(p.fromTop(s.Value))
	case config.Boundary:
		err = checkBoundary(s.Value)
	case config.Image:
		err = checkImageSetting(s.Value)
	case config.VMM:
		err = checkVMM(s.Value)
	case config.Namespace:
		err = checkPodName(s.Value)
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

// Withheld lists the keys that the project's file would get if it were trusted.
func (c Configuration) Withheld() (keys []string) {
	for _, s := range c.Settings {
		if s.LeftOut == untrusted && !slices.Contains(keys, string(s.Key)) {
			keys = append(keys, string(s.Key))
		}
	}
	return keys
}

// remarks are what a run says of the settings that are left out: a few lines, however long the files are.
func (c Configuration) remarks(r *Room) (remarks []string) {
	if keys := c.Withheld(); len(keys) > 0 {
		state := "is not trusted"
		if c.Trust == Changed {
			state = "has changed since you trusted it"
		}
		remarks = append(remarks, fmt.Sprintf("%s %s, so it only denies and hides (left out: %s); to review it: %s", config.ProjectFile, state, text.List(keys), r.ProjectCommand("trust")))
	}
	said := map[string]bool{}
	for _, s := range c.Settings {
		if !s.remarkable || s.Origin == FromProject && said[s.LeftOut] {
			continue
		}
		what := fmt.Sprintf("%s %.80q", s.Key, s.Value)
		switch s.Key {
		case config.Allow:
			what = fmt.Sprintf("rule %.80q", s.Value)
		case config.Secrets:
			what = "table of secrets"
		}
		said[s.LeftOut] = s.Origin == FromProject
		remarks = append(remarks, fmt.Sprintf("the configuration's %s is left out: %s (%s:%d)", what, s.LeftOut, filepath.Base(s.File), s.Line))
	}
	return remarks
}

// ProjectCommand spells out a command that acts on the project, whichever the room.
func (p Place) ProjectCommand(words ...string) string {
	return (&Room{Place: p, Name: Main}).Command(words...)
}

// Files names the user's file and the project's, whether or not they exist.
func (c Configuration) Files() (user, project string) { return c.user.Path, c.project.Path }

// Configuration gives all that a run of the room has without flags, by key, with the room's own rules and the defaults.
func (r *Room) Configuration() (Configuration, error) {
	if err := r.load(); err != nil && !errors.Is(err, errNoRoom) {
		return Configuration{}, err
	}
	c, err := r.configure(cmp.Or(r.record.Stack, policy.Daily), Options{})
	if err != nil {
		return c, err
	}
	rules, err := r.rules()
	add := func(origin Origin, key config.Key, values ...string) {
		for _, value := range values {
			c.Settings = append(c.Settings, Setting{Setting: config.Setting{Key: key, Value: value}, Origin: origin})
		}
	}
	add(FromRoom, config.Allow, rules.Allow...)
	add(FromRoom, config.Deny, rules.Deny...)
	const stack config.Key = "stack"
	if r.record.Format != 0 {
		add(FromRoom, stack, string(cmp.Or(r.record.Stack, policy.Daily)))
		add(FromRoom, config.Workspace, string(r.record.Workspace))
	}
	keys := append(config.Keys(), stack)
	defaults := map[config.Key]string{stack: string(policy.Daily), config.Workspace: string(workspace.Copy), config.Boundary: boundaryOf(r.record.Stack), config.Ask: "false", config.CopyIgnored: "false",
		config.Nested: fmt.Sprint(Options{Boundary: boundaryOf(r.record.Stack)}.nests(r.Mode()))}
	for _, key := range keys {
		if !slices.ContainsFunc(c.Settings, func(s Setting) bool { return s.Key == key && s.LeftOut == "" }) {
			add(FromDefault, key, defaults[key])
		}
	}
	slices.SortStableFunc(c.Settings, func(a, b Setting) int { return slices.Index(keys, a.Key) - slices.Index(keys, b.Key) })
	return c, err
}

// LastingPolicy gives the rules that hold without flags, apart from the files' presets, which only a run expands.
func (r *Room) LastingPolicy() (policy.Policy, error) {
	c, err := r.Configuration()
	if err != nil {
		return policy.Policy{}, err
	}
	p := policy.Policy{Stack: r.record.Stack}
	for _, s := range c.Settings {
		if s.File == "" || s.LeftOut != "" {
			continue
		}
		if rule, err := policy.ParseRule(s.Value); err == nil && s.Key == config.Allow {
			p.Allow = append(p.Allow, rule)
		} else if err == nil && s.Key == config.Deny {
			p.Deny = append(p.Deny, rule)
		}
	}
	return r.policyWith(p)
}

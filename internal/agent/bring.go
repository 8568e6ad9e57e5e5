package agent

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// ownSettings are the user's settings for an agent, as a room gets them.
type ownSettings struct {
	home    homeFiles
	managed []managedFile
	named   []root // the files that they name
	held    []heldSetting
	beaten  []heldSetting // those that a file of the project's overrules, in a room only
	alerts  []string      // of whole files that stay out
}

// A managedFile is a file of settings that the room sees read-only: an organisation's, or one that a flag names.
type managedFile struct {
	source, target string
	values         dotfile.Table
	whole          bool // the screen has taken nothing from it
}

// A heldSetting is one that the room goes without, in whole or in part.
type heldSetting struct {
	file  string // as the user knows it
	at    dotfile.Path
	guard bool // it may deny something
}

// readOwnSettings reads and screens the files that the preset lists. One that cannot be read is an error, since it may deny something.
func (s Setup) readOwnSettings(forbids func(path string) string) (ownSettings, error) {
	own := ownSettings{home: homeFiles{}}
	for _, listed := range s.agent.Bring.Files {
		var err error
		switch {
		case listed.Var != "":
			err = own.addVariable(s, listed)
		case listed.Project != "":
			err = own.addProjectFile(s, listed)
		case listed.Flag != "":
			err = own.addFlagFile(s, listed, forbids)
		default:
			err = own.addFiles(s, listed, forbids)
		}
		if err != nil {
			return ownSettings{}, err
		}
	}
	for _, value := range s.flagValues(s.agent.Bring.Flags...) {
		if path := s.flagPath(value); !s.run.Writable.Changeable(path) { // or else the room has it
			own.named = append(own.named, root{path, path, namedDocument})
		}
	}
	return own, nil
}

// flagValues gives the values that the user has typed for some of the agent's flags, the last first.
func (s Setup) flagValues(flags ...string) []string {
	if len(s.run.Command) == 0 {
		return nil
	}
	return flagValues(s.run.Command[1:], flags)
}

func (s Setup) flagPath(value string) string { return hostpath.Absolute(value, s.run.Dir, s.run.Home) }

func (s Setup) unreadable(source string, err error) error {
	return fmt.Errorf("your settings for %s may deny something, and %s cannot be read: %s; mend it, or move it away", s.agent.Name, source, reason(err))
}

func (own *ownSettings) addFiles(s Setup, listed policy.BroughtFile, forbids func(path string) string) error {
	host := hostSettings{agent: s.agent, run: s.run}
	sources, err := host.paths(listed.From, "")
	if err != nil {
		return err
	}
	for _, source := range slices.Backward(sources) {
		if err := own.addFile(s, listed, source, forbids); err != nil {
			return err
		}
	}
	return nil
}

func (own *ownSettings) addFile(s Setup, listed policy.BroughtFile, source string, forbids func(path string) string) error {
	if _, err := os.Lstat(source); safefs.Absent(err) {
		return nil
	}
	if why := forbids(source); why != "" {
		own.alert(s, source, why)
		return nil
	}
	values, err := readDotfile(source)
	if err != nil {
		return s.unreadable(source, err)
	}
	return own.add(s, listed, source, values)
}

// addFlagFile adds the file that a flag names, unless the room has that anyway.
func (own *ownSettings) addFlagFile(s Setup, listed policy.BroughtFile, forbids func(path string) string) error {
	value := cmp.Or(s.flagValues(listed.Flag)...)
	if value == "" || strings.HasPrefix(value, "{") {
		return nil
	}
	source := s.flagPath(value)
	_, isGiven := own.home[strings.TrimPrefix(source, s.run.Home+"/")]
	if isGiven || s.run.Writable.Changeable(source) || boundary.InSystem(source) {
		return nil
	}
	listed.Into = source
	return own.addFile(s, listed, source, forbids)
}

func (own *ownSettings) addVariable(s Setup, listed policy.BroughtFile) error {
	values, err := dotfile.JSON.Parse(os.Getenv(listed.Var))
	if err != nil {
		return fmt.Errorf("%s: %w; correct it, or unset it", listed.Var, err)
	}
	return own.add(s, listed, listed.Var, values)
}

// addProjectFile follows no link, since a room could have made one.
func (own *ownSettings) addProjectFile(s Setup, listed policy.BroughtFile) error {
	source := filepath.Join(s.run.Project, listed.Project)
	if !exists(source) {
		return nil
	}
	project, err := safefs.Open(s.run.Project)
	if err != nil {
		return err
	}
	defer project.Close()
	file, _, err := project.OpenFile(listed.Project)
	if err != nil {
		own.alert(s, source, "it cannot be read without following a link: "+reason(err))
		return nil
	}
	defer file.Close()
	content, err := text.Read(file, maxSettings)
	if err != nil {
		return s.unreadable(source, err)
	}
	values, err := dotfile.FormatOf(source).Parse(content)
	if err != nil {
		return s.unreadable(source, err)
	}
	return own.add(s, listed, source, values)
}

func (own *ownSettings) alert(s Setup, source, why string) {
	own.alerts = append(own.alerts, fmt.Sprintf("%s goes without %s, and all that it denies, since %s", s.agent.Name, s.shown(source), why))
}

// add screens one file's settings, and notes where they go and which files they name.
func (own *ownSettings) add(s Setup, listed policy.BroughtFile, source string, values dotfile.Table) error {
	bring := s.agent.Bring
	skipped := slices.DeleteFunc(s.agent.skipped(), func(name string) bool { return slices.Contains(listed.Take, name) })
	screen := dotfile.Screen{Take: slices.Concat(bring.Take, listed.Take), Whole: bring.Commands, Granted: s.run.GrantedSettings, Skip: skipped}
	passed, held := screen.Apply(values)
	isManaged := filepath.IsAbs(listed.From)
	for _, at := range held {
		own.held = append(own.held, heldSetting{s.shown(source), at, isManaged || dotfile.Patterns(bring.Guards).Touch(at)})
	}
	target := s.inRoom(placeOf(listed, source))
	relocate := s.relocator()
	mayName := listed.Project == "" // a room could have written a project's file, which must not choose what else comes in
	passed = passed.MapTexts(func(at dotfile.Path, value string) string {
		if mayName && dotfile.Patterns(bring.Commands).Cover(at) {
			own.named = append(own.named, s.namedIn(value, source, target)...)
		}
		return relocate.Replace(value)
	})
	name, inHome := strings.CutPrefix(target, s.run.Home+"/")
	switch {
	case !inHome || listed.Flag != "":
		own.managed = append(own.managed, managedFile{source, target, passed, dotfile.Equal(passed, values)})
	case len(passed) > 0:
		own.home.lay(name, dotfile.FormatOf(name), passed, bring.Additive)
		file := own.home[name]
		file.users = true
		own.home[name] = file
	}
	return own.checkRank(s, listed, source, passed)
}

// checkRank finds the settings of a file that the project would overrule in a room, though it cannot on the host. An
// organisation's guard among them is an error.
func (own *ownSettings) checkRank(s Setup, listed policy.BroughtFile, source string, values dotfile.Table) error {
	isBinding := listed.Project == ""
	host := hostSettings{agent: s.agent, run: s.run}
	for _, rival := range host.projectPaths(policy.SettingsSource{Project: listed.Beats}) {
		rivals, err := readDotfile(rival)
		if err != nil && isBinding && !safefs.Absent(err) {
			return s.unreadable(rival, err)
		}
		_, replaced := dotfile.Join(values, rivals, s.agent.Bring.Additive)
		for _, at := range replaced {
			isGuard := dotfile.Patterns(s.agent.Bring.Guards).Touch(at)
			if isGuard && isBinding {
				return fmt.Errorf("in a room, %s would overrule %.100s in %s, which may deny something; remove that setting from the project's file", rival, at, source)
			}
			own.beaten = append(own.beaten, heldSetting{s.shown(source), at, isGuard})
		}
	}
	return nil
}

// placeOf says where the room has a file that was found on the host, from ~/ or /.
func placeOf(listed policy.BroughtFile, source string) string {
	switch {
	case listed.Into == "":
		return path.Join(path.Dir(listed.From), filepath.Base(source))
	case strings.HasSuffix(listed.Into, "/"):
		return listed.Into + filepath.Base(source)
	}
	return listed.Into
}

// heedRefusal drops the arguments that make the agent unattended if its settings forbid that, since it would then not start.
func (s *hostSettings) heedRefusal() (remarks []string) {
	unattended := &s.agent.Unattended
	for _, name := range unattended.RefusedBy {
		if setting := s.all.get(name); setting.Value() == "true" {
			unattended.Args = nil
			return []string{fmt.Sprintf("%s will ask for approvals, because of %s", s.agent.Name, setting)}
		}
	}
	return nil
}

// skipped names the settings that stay out with no word. Among them are the agent's keys and addresses, which the gate stands in for.
func (a *agent) skipped() dotfile.Patterns {
	skipped := slices.Clone(a.Bring.Skip)
	if a.Bring.Env == "" {
		return skipped
	}
	var variables []string
	for _, key := range a.Keys {
		variables = append(append(variables, key.Names()...), key.Endpoint.Var)
	}
	for _, name := range variables {
		if name != "" {
			skipped = append(skipped, a.Bring.Env+"."+name)
		}
	}
	return skipped
}

// relocator corrects the paths of instructions that a variable has moved on the host, since the room has them in their usual places.
func (s Setup) relocator() *strings.Replacer {
	var pairs []string
	for _, r := range s.listedRoots() {
		if r.Source != r.Target && strings.HasPrefix(r.Target, s.run.Home+"/") {
			pairs = append(pairs, r.Source, r.Target)
		}
	}
	return strings.NewReplacer(pairs...)
}

// inRoom gives the full path of a place that is written from ~/ or /.
func (s Setup) inRoom(place string) string {
	if rest, ok := strings.CutPrefix(place, "~/"); ok {
		return filepath.Join(s.run.Home, rest)
	}
	return filepath.Clean(place)
}

// shown shortens a path in the home folder for a message.
func (s Setup) shown(file string) string {
	if rest, ok := strings.CutPrefix(file, s.run.Home+"/"); ok {
		return "~/" + rest
	}
	return file
}

package audit

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/devcontainer"
)

// A devFile is a devcontainer.json, or a local feature's file, which has the same keys.
type devFile struct {
	*auditor
	name, workspace string
	folder          string // of the devcontainer.json, where local features are
}

func (d devFile) at(s devcontainer.String) origin {
	return origin{where: fmt.Sprint(d.show(d.name), ":", max(1, s.Line)), dir: d.workspace}
}

func (a *auditor) devcontainer(name string, c *devcontainer.Config) error {
	d := devFile{a, name, path.Dir(name), path.Dir(name)}
	if above := path.Dir(d.workspace); path.Base(d.workspace) == ".devcontainer" {
		d.workspace = above
	} else if path.Base(above) == ".devcontainer" {
		d.workspace = path.Dir(above)
	}
	if err := d.shared(c); err != nil {
		return err
	}
	networked, err := d.runArgs(c.RunArgs)
	if err != nil {
		return err
	} else if len(c.ComposeFiles) > 0 {
		return d.composeFiles(c.ComposeFiles)
	}
	if !networked {
		a.network(d.at(c.Image), "")
	}
	if c.WorkspaceMount.Line == 0 {
		a.bind(d.at(c.WorkspaceMount), "the workspace", d.workspace, false)
	}
	return nil
}

// shared judges what both kinds of file can hold.
func (d devFile) shared(c *devcontainer.Config) error {
	if err := d.bound(c); err != nil {
		return err
	}
	d.properties(c)
	for _, feature := range c.Features {
		if err := d.feature(feature); err != nil {
			return err
		}
	}
	return nil
}

// bound refuses a file that would take long to judge. A key counts again for each value under it.
func (d devFile) bound(c *devcontainer.Config) error {
	pairs := slices.Concat(c.ContainerEnv, c.RemoteEnv, c.BuildArgs, c.Customizations)
	for _, feature := range c.Features {
		pairs = append(pairs, feature.Options...)
	}
	count := len(c.Features) + len(slices.Concat(c.RunArgs, c.Mounts, c.CapAdd, c.SecurityOpt, c.AppPorts, c.Commands, c.BuildOptions, c.ComposeFiles))
	for _, pair := range pairs {
		count += 1 + len(pair.Name)/128
	}
	if count > maxSettings {
		return fmt.Errorf("%s has over %d values; audit a smaller part", d.show(d.name), maxSettings)
	}
	return nil
}

func (d devFile) properties(c *devcontainer.Config) {
	each := func(flag string, values ...devcontainer.String) {
		for _, s := range values {
			if s.Value != "" {
				d.setting(d.at(s), flag, s.Value)
			}
		}
	}
	each("image", c.Image)
	each("mount", c.WorkspaceMount)
	each("mount", c.Mounts...)
	each("privileged", c.Privileged)
	each("cap-add", c.CapAdd...)
	each("security-opt", c.SecurityOpt...)
	each("publish", c.AppPorts...)
	for _, pairs := range [][]devcontainer.Pair{c.ContainerEnv, c.RemoteEnv, c.BuildArgs} {
		for _, pair := range pairs {
			d.variable(d.at(pair.String), pair.Name+"="+pair.Value)
		}
	}
	for _, pair := range c.Customizations {
		// Only a name's end counts here: editors have many settings for a syntax's tokens.
		if words := d.word.FindAllString(pair.Name, -1); len(words) > 0 && d.credentialName(words[len(words)-1]) {
			pair.Value = pair.Name + "=" + pair.Value
		}
		d.scan(d.at(pair.String), "an editor's setting", pair.Value)
	}
	if len(c.HostCommand) > 0 {
		d.add(hostCommand, d.at(c.HostCommand[0]), "initializeCommand")
	}
	for i, word := range c.Commands {
		if i > 0 && strings.HasPrefix(c.Commands[i-1].Value, "--") {
			word.Value = c.Commands[i-1].Value + " " + word.Value
		}
		d.scan(d.at(word), "a command", word.Value)
	}
	for i, word := range c.BuildOptions {
		switch flag, value, _ := strings.Cut(word.Value, "="); {
		case flag == "--ssh":
			d.add(agentSocket, d.at(word), "during the build")
		case flag == "--secret":
			d.add(credential, d.at(word), "a secret of the build")
		case flag == "--network" && (value == "host" || i+1 < len(c.BuildOptions) && c.BuildOptions[i+1].Value == "host"):
			d.add(hostNetwork, d.at(word), "during the build")
		default:
			d.scan(d.at(word), "a build option", word.Value)
		}
	}
}

// runArgs judges the runArgs of a devcontainer.json, and reports whether they choose a network.
func (d devFile) runArgs(args []devcontainer.String) (networked bool, err error) {
	var words []string
	for _, arg := range args {
		words = append(words, arg.Value)
	}
	var options []placed
	// A stray word would be the image. The flags after it are judged all the same.
	for start := 0; start < len(words); {
		found, rest, err := d.runOptions(words[start:], func(i int, _ string) origin { return d.at(args[start+i]) })
		if err != nil {
			return false, fmt.Errorf("%s: runArgs ends in a flag with no value, or has a lone dash; correct it", d.at(args[start]).where)
		}
		options = append(options, found...)
		start = len(words) - len(rest) + 1
		if len(rest) > 0 {
			d.add(unknownSetting, d.at(args[start-1]), "a word in runArgs that is no flag")
		}
	}
	for i, o := range options {
		// "-v /a:/b" as one word is a common slip.
		options[i].value = strings.TrimSpace(o.value)
	}
	networked, _ = d.options(options)
	return networked, nil
}

func (d devFile) composeFiles(files []devcontainer.String) error {
	var names []string
	for _, file := range files {
		if name, ok := d.referred(d.at(file), path.Dir(d.name), file.Value); ok {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return d.skip(d.at(files[0]), d.compose(names...))
}

func (d devFile) feature(f devcontainer.Feature) error {
	at := d.at(f.ID)
	id := f.ID.Value
	for _, option := range f.Options {
		d.variable(d.at(option.String), option.Name+"="+option.Value)
	}
	d.scan(at, "a feature's address", id)
	if strings.HasPrefix(id, "./") || strings.HasPrefix(id, "../") {
		local := devFile{d.auditor, path.Join(d.folder, id, "devcontainer-feature.json"), d.workspace, d.folder}
		content, err := d.read(local.name)
		if err != nil {
			return d.skip(at, err)
		}
		c, err := devcontainer.Parse(content)
		if err != nil {
			return fmt.Errorf("%s:%w", d.show(local.name), err)
		}
		return local.shared(c)
	}
	id, _, _ = strings.Cut(strings.ToLower(d.mask(id)), "?")
	name, _, _ := strings.Cut(strings.ReplaceAll(path.Base(id), "@", ":"), ":")
	switch what := "the feature " + name; {
	case strings.Contains(name, "docker-in-docker"):
		d.add(privileged, at, what)
	case strings.Contains(name, "docker-outside-of-docker"), strings.Contains(name, "docker-from-docker"):
		d.add(engineSocket, at, what)
	case listed("go rust", name) && strings.Contains(id, "/devcontainers/features/"):
		d.add(capability, at, "SYS_PTRACE, from "+what)
		d.add(unconfined, at, "seccomp=unconfined, from "+what)
	default:
		d.add(unreadFeature, at, what)
	}
	return nil
}

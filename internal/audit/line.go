package audit

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const commandLine = "command line"

var errNoRun = errors.New("this is not a docker, podman or nerdctl command that runs or creates a container; write room audit -- docker run FLAGS IMAGE, or name a file without --")

func (a *auditor) line(words []string) error {
	if len(strings.Join(words, " ")) > maxSize {
		return fmt.Errorf("the command is over %d KiB; audit a shorter one", maxSize>>10)
	}
	commands := [][]string{words}
	if len(words) == 1 {
		var err error
		if commands, err = split(words[0]); err != nil {
			return err
		}
	}
	if len(slices.Concat(commands...)) > maxSettings {
		return fmt.Errorf("the command has over %d words; audit a shorter one", maxSettings)
	}
	a.noteRead("the " + commandLine)
	runs := 0
	refusal := errNoRun
	for _, command := range commands {
		switch err := a.command(command); {
		case errors.Is(err, errNoRun):
			a.add(unreadCommand, a.onLine(0, commandLine), "")
			if slices.ContainsFunc(command, func(word string) bool { return listed("compose docker-compose podman-compose", word) }) {
				refusal = errors.New("a Compose command takes its settings from files; write room audit, or room audit -f FILE -f FILE")
			}
		case err != nil:
			return err
		default:
			runs++
		}
	}
	if runs == 0 {
		return refusal
	}
	return nil
}

func (a *auditor) onLine(_ int, flag string) origin { return origin{where: a.mask(flag), dir: a.Dir} }

// unwrap drops what starts the engine, such as sudo and env, and the engine's own name.
func (a *auditor) unwrap(words []string) ([]string, error) {
	wrapper := ""
	for i := 0; i < len(words); i++ {
		word := words[i]
		switch program := strings.TrimSuffix(path.Base(strings.ReplaceAll(word, `\`, "/")), ".exe"); {
		case nameLength(word) > 0 && strings.HasPrefix(word[nameLength(word):], "="), word == "$" && i == 0:
		case listed("docker podman podman-remote nerdctl nerdctl.lima finch", program):
			return words[i+1:], nil
		case listed("sudo doas pkexec run0", program):
			wrapper = "sudo"
			if i+2 >= len(words) || !listed("-u --user", words[i+1]) || words[i+2] == "root" {
				a.add(rootful, a.onLine(0, program), "")
			}
		case listed("env exec command time nohup nice winpty timeout", program):
			wrapper = program
		case wrapper == "timeout" && strings.Trim(word, "0123456789.smhd") == "":
		case wrapper == "" || !strings.HasPrefix(word, "-"):
			return nil, errNoRun
		case strings.HasPrefix(word, "--chdir"), wrapper == "env" && strings.HasPrefix(word, "-C"), wrapper == "sudo" && strings.HasPrefix(word, "-D"):
			return nil, errors.New("the command changes folder first; leave that out, and name the folder with room audit -C DIR")
		case listed("-u --user --unset -g --group", word), wrapper == "nice" && word == "-n", wrapper == "timeout" && listed("-k -s", word):
			i++
		}
	}
	return nil, errNoRun
}

func (a *auditor) command(words []string) error {
	words, err := a.unwrap(words)
	if err != nil {
		return err
	}
	var global []placed
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		found, used, err := engineFlags.next(words)
		if err != nil {
			return err
		}
		for _, o := range found {
			global = append(global, placed{o, a.onLine(0, o.typed)})
		}
		words = words[used:]
	}
	if len(words) > 0 && words[0] == "container" {
		words = words[1:]
	}
	if len(words) == 0 || !listed("run create", words[0]) {
		return errNoRun
	}
	options, rest, err := a.runOptions(words[1:], a.onLine)
	if err != nil {
		return err
	}
	at := a.onLine(0, commandLine)
	networked, sure := a.options(append(global, options...))
	if !networked {
		a.network(at, "")
	}
	switch {
	case len(rest) == 0 && sure:
		return errors.New("the command names no image; give the whole command, as in room audit -- docker run --rm debian")
	case len(rest) == 0:
		return nil
	case slices.ContainsFunc(options, func(o placed) bool { return o.name == "rootfs" && !isFalse(o.value) }):
		dir, overlaid := strings.CutSuffix(rest[0], ":O")
		a.hostPath(a.onLine(0, "--rootfs"), dir, overlaid)
	case rest[0] != "IMAGE" && !a.image.MatchString(a.expand(rest[0], at).value):
		// A stray backslash or a typographic dash would otherwise turn the flags after it into the command.
		a.add(unknownSetting, at, "a word that is neither a flag nor an image")
	}
	a.scan(at, "the container's command", strings.Join(rest, " "))
	return nil
}

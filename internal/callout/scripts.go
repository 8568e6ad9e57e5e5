package callout

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
)

// Words splits a command or a script at spaces, quotes and the shell's operators.
func Words(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t\r\n\"'`;|&<>()=![],{}", c) })
}

// unasked gives the parts that an install runs, or one of the hooks, and all that those run in turn.
// It errs towards too many, since it reads no shell: a word that is a script's name counts as a call of it.
func (m Manifest) unasked(hooks []string) map[string]any {
	found, reached := map[string]any{}, map[string]bool{}
	var pending []string
	take := func(name string, part any) {
		add(found, name, part)
		pending = append(pending, Words(name+" "+textOf(part))...)
	}
	for name, part := range m.always {
		take(name, part)
	}
	asked := false
	for _, hook := range hooks {
		words, runs := m.askedFor(hook)
		pending, asked = append(pending, words...), asked || runs
	}
	if asked {
		for name, part := range m.shared {
			add(found, name, part)
			pending = append(pending, slices.DeleteFunc(Words(textOf(part)), isGlob)...)
		}
	}
	const mostGlobs = 100 // each is tried on every script, so past that all are taken to run
	globs := 0
	for tried := map[string]bool{}; len(pending) > 0 && globs <= mostGlobs; {
		word := pending[0]
		if pending = pending[1:]; tried[word] {
			continue
		}
		tried[word] = true
		names := m.scriptsNamed(word)
		if isGlob(word) {
			globs++
		}
		if globs > mostGlobs {
			names = slices.Collect(maps.Keys(m.scripts))
		}
		for _, name := range names {
			if !reached[name] {
				reached[name] = true
				take(name, m.scripts[name])
			}
		}
	}
	return found
}

// askedFor gives the words with which a hook may name scripts, and reports whether it has one of the manifest's runners.
func (m Manifest) askedFor(hook string) (asked []string, runs bool) {
	for line := range strings.Lines(hook) {
		words := Words(line)
		i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(m.runners, path.Base(strings.TrimLeft(word, "@-"))) })
		if i < 0 || strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		asked = append(asked, words[i+1:]...)
		if !slices.ContainsFunc(words[i+1:], func(word string) bool { return len(m.scriptsNamed(word)) > 0 }) {
			// The name is in a variable or on another line, or there is none.
			return append(slices.DeleteFunc(Words(hook), isGlob), append(asked, m.first)...), true
		}
		runs = true
	}
	return asked, runs
}

func isGlob(word string) bool { return strings.Contains(word, "*") }

// scriptsNamed gives the scripts that a word asks for, as in lint, @lint, npm:lint or lint:*, with those run before and after.
func (m Manifest) scriptsNamed(word string) (names []string) {
	word = strings.TrimPrefix(strings.TrimPrefix(word, "@"), "npm:")
	candidates := []string{word, "pre" + word, "post" + word}
	if word == "t" { // npm's short form
		candidates = append(candidates, "pretest", "test", "posttest")
	}
	if prefix, _, found := strings.Cut(word, "*"); found && prefix != "" {
		candidates = slices.DeleteFunc(slices.Collect(maps.Keys(m.scripts)), func(name string) bool {
			return !strings.HasPrefix(name, prefix) && !strings.HasPrefix(name, "pre"+prefix) && !strings.HasPrefix(name, "post"+prefix)
		})
	}
	return slices.DeleteFunc(candidates, func(name string) bool { return m.scripts[name] == nil })
}

// Commands gives the text of all that the manifest runs on an install, or for one of the hooks.
func (m Manifest) Commands(hooks []string) (commands []string) {
	for _, part := range m.unasked(hooks) {
		commands = append(commands, textOf(part))
	}
	return commands
}

// Changed names the parts that run on an install or for one of the hooks, and that none of the earlier versions ran as they are now.
func (m Manifest) Changed(hooks []string, earlier ...Manifest) []string {
	now := m.unasked(hooks)
	for _, version := range earlier {
		then := version.unasked(hooks)
		maps.DeleteFunc(now, func(name string, part any) bool { return reflect.DeepEqual(part, then[name]) })
	}
	return slices.Sorted(maps.Keys(now))
}

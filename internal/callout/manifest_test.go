package callout

import (
	"strings"
	"testing"
)

const (
	packageJSON = `{"scripts": {"lint": "run-s lint:*", "lint:js": "A", "prelint": "B", "postinstall": "C", "dev": "D"},
		"lint-staged": {"*.js": "E"}, "dependencies": {"left-pad": "F"}}`
	makefile = "CC = A\n.PHONY: all\nall:\n\tB\n\ncheck: vet\n\tC\nvet:\n\tD\nrelease:\n\tE\n%.o: %.c\n\tF\n"
)

// Each case has capital letters for commands, and says which of them are called out when changed, as what.
var manifests = []struct{ name, text, hook, want string }{
	{"package.json", packageJSON, "", "C:postinstall E:lint-staged"},
	{"web/Package.json", packageJSON, "#!/bin/sh\n# npm run dev\nnpm run -s lint", "A:lint:js B:prelint C:postinstall E:lint-staged"},
	{"package.json", packageJSON, "entry: yarn\nargs: [dev]", "C:postinstall D:dev E:lint-staged"},
	{"package.json", `{"scripts": {"test": "A"}, "husky": {"hooks": {"pre-push": "npm t"}}}`, "", "A:test"},
	{"package.yaml", "scripts: {1: A, prepare: B}", "", "B:prepare"},
	{"Makefile", makefile, "./check", ""},
	{"Makefile", makefile, "make -s check", "A:" + outsideRecipes + " C:check D:vet F:" + outsideRecipes},
	{"Makefile", makefile, "exec make", "A:" + outsideRecipes + " B:all F:" + outsideRecipes},
	{"justfile", "lint:\n  A\ndev:\n  B\n", "just lint", "A:lint"},
	{"Taskfile.yml", "vars: {x: A}\ntasks:\n  lint: {cmds: [B]}\n  dev: {cmds: [C]}\n", "task lint", "A:vars B:lint"},
	{"deno.jsonc", `{"tasks": {"lint": "A", /* and */ "dev": "B",}}`, "deno task lint", "A:lint"},
	{"composer.json", `{"scripts": {"post-install-cmd": ["@setup"], "setup": "A", "dev": "B"}}`, "", "A:setup"},
	{"pyproject.toml", "build-system.build-backend = 'A'\nproject.version = 'B'\ntool.poe.tasks = {lint = 'C', dev = 'D'}", "poe lint", "A:build-system C:lint"},
	{"pnpm-workspace.yaml", "packages: [A]\nscriptShell: B\n", "", "B:scriptShell"},
	{"app/build.gradle.kts", "A", "./gradlew spotlessCheck", "A:its code"},
	{"Rakefile", "A", "bundle exec rake lint", "A:its code"},
	{"tox.ini", "A", "npm test", ""},
	{".prettierrc", "plugins: [A]\nsemi: B\n", "", "A:plugins"},
	{".eslintrc.json", "{\n\t\"parser\": \"A\", // own\n\t\"rules\": {\"B\": 1}\n}", "", "A:parser"},
	{"Gemfile", "gem 'A', require: false # B\nsystem 'C'\ngem \"#{D}\"\n", "", "C:its code D:its code"},
	{".tool-versions", "go A\nnode path:B\n", "", "B:a path in place of a version"},
}

func TestOnlyWhatRunsUnaskedIsCalledOut(t *testing.T) {
	for _, c := range manifests {
		read := func(text string) Manifest {
			m, err := ReadManifest(c.name, []byte(text))
			if err != nil {
				t.Fatalf("%s: %v", c.name, err)
			}
			return m
		}
		var got []string
		for _, letter := range strings.Split("ABCDEF", "") {
			i := strings.LastIndex(c.text, letter)
			if i < 0 {
				continue
			}
			for _, name := range read(c.text[:i]+"other"+c.text[i+1:]).Changed([]string{c.hook}, read(c.text)) {
				got = append(got, letter+":"+name)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s under %q: got %q, want %q", c.name, c.hook, got, c.want)
		}
	}
}

func FuzzAnUnchangedManifestIsNotCalledOut(f *testing.F) {
	for i, c := range manifests {
		f.Add(uint(i), c.text, c.hook)
	}
	f.Fuzz(func(t *testing.T, kind uint, text, hook string) {
		m, err := ReadManifest(manifests[kind%uint(len(manifests))].name, []byte(text))
		if err != nil || strings.Contains(strings.ToLower(text), "nan") { // which equals nothing
			return
		}
		if changed := m.Changed([]string{hook}, m); len(changed) > 0 {
			t.Errorf("%q", changed)
		}
	})
}

package callout

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"github.com/agent-room/room/internal/text"
)

// A Manifest is the parts of a file such as package.json that can run. Each is a command, or any value of its format.
type Manifest struct {
	always  map[string]any // an install runs these, or a hook manager reads them
	scripts map[string]any // these run when a command asks for them by name
	shared  map[string]any // and these bear on every script, as a Makefile's variables do
	runners []string       // the programs that run its scripts
	first   string         // the script that runs when none is named
}

// A format reads one kind of manifest.
type format func(data []byte) (Manifest, error)

func formatOf(name string) format {
	switch Fold(path.Base(name)) {
	case "package.json":
		return func(data []byte) (Manifest, error) { return readPackage(json.Unmarshal, data) }
	case "package.yaml":
		return func(data []byte) (Manifest, error) { return readPackage(yaml.Unmarshal, data) }
	case "pnpm-workspace.yaml":
		return readPnpmWorkspace
	case "deno.json", "deno.jsonc":
		return readDeno
	case "composer.json":
		return readComposer
	case "pyproject.toml":
		return readPyproject
	case "taskfile.yml", "taskfile.yaml":
		return readTaskfile
	case "makefile", "gnumakefile":
		return func(data []byte) (Manifest, error) { return readRecipes(data, "make", "gmake", "MAKE"), nil }
	case "justfile", ".justfile":
		return func(data []byte) (Manifest, error) { return readRecipes(data, "just"), nil }
	case "rakefile":
		return readBuild("rake")
	case "tox.ini", "tox.toml":
		return readBuild("tox")
	case "noxfile.py":
		return readBuild("nox")
	case "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts":
		return readBuild("gradle", "gradlew")
	case "pom.xml":
		return readBuild("mvn", "mvnw")
	case "build.sbt":
		return readBuild("sbt")
	case "mix.exs":
		return readBuild("mix")
	case ".prettierrc", ".prettierrc.json", ".prettierrc.yaml", ".prettierrc.yml", ".eslintrc", ".eslintrc.json", ".eslintrc.yaml", ".eslintrc.yml":
		return readLinter
	case "gemfile":
		return readGemfile
	case ".tool-versions", ".python-version", ".ruby-version", ".node-version":
		return readVersions
	}
	return nil
}

// IsManifest reports whether a file is called out for what it runs, and not for every change.
func IsManifest(name string) bool { return formatOf(name) != nil }

// ReadManifest parses a file for which IsManifest is true. An empty one has no scripts.
func ReadManifest(name string, data []byte) (Manifest, error) {
	data = []byte(text.TrimBOM(string(data)))
	if len(bytes.TrimSpace(data)) == 0 {
		return Manifest{}, nil
	}
	return formatOf(name)(data)
}

// A document is a manifest's tables, by the exact spelling of their keys.
type document map[string]any

func decode(unmarshal func([]byte, any) error, data []byte) (document, error) {
	var d map[string]any
	err := unmarshal(data, &d)
	return d, err
}

// at gives the value at a dotted path, or nil.
func (d document) at(keys string) any {
	var value any = map[string]any(d)
	for key := range strings.SplitSeq(keys, ".") {
		value = asTable(value)[key]
	}
	return value
}

// asTable gives nil for a value that is none. YAML's has another type if one of its keys is no string.
func asTable(value any) map[string]any {
	table, _ := value.(map[string]any)
	if mixed, ok := value.(map[any]any); ok {
		table = map[string]any{}
		for key, value := range mixed {
			table[fmt.Sprint(key)] = value
		}
	}
	return table
}

// pick gives the values at those of some dotted paths that have one.
func (d document) pick(paths string) map[string]any {
	picked := map[string]any{}
	for keys := range strings.FieldsSeq(paths) {
		if value := d.at(keys); value != nil {
			picked[keys] = value
		}
	}
	return picked
}

// entries joins the tables at some dotted paths. A name that several have gets a list of their values.
func (d document) entries(paths string) map[string]any {
	joined := map[string]any{}
	for keys := range strings.FieldsSeq(paths) {
		for name, value := range asTable(d.at(keys)) {
			add(joined, name, value)
		}
	}
	return joined
}

func add(parts map[string]any, name string, value any) {
	list, _ := parts[name].([]any)
	parts[name] = append(list, value)
}

// runOnInstall marks the scripts that a package manager runs by itself.
func (m Manifest) runOnInstall(isEvent func(name string) bool) Manifest {
	for name, script := range m.scripts {
		if isEvent(name) {
			m.always[name] = script
		}
	}
	return m
}

func readPackage(unmarshal func([]byte, any) error, data []byte) (Manifest, error) {
	d, err := decode(unmarshal, data)
	m := Manifest{
		always: d.pick("husky simple-git-hooks gitHooks pre-commit pre-push config.ghooks lint-staged nano-staged " +
			"trustedDependencies pnpm.onlyBuiltDependencies pnpm.configDependencies prettier.plugins eslintConfig.plugins eslintConfig.parser eslintConfig.extends"),
		scripts: d.entries("scripts wireit"),
		runners: strings.Fields("npm pnpm yarn bun node run-s run-p npm-run-all concurrently turbo lerna nx nr wireit pre-commit pre-push"),
	}
	if manager, _ := d["packageManager"].(string); strings.ContainsAny(manager, ":/") { // an address in place of a version
		m.always["packageManager"] = manager
	}
	events := strings.Fields("preinstall install postinstall prepublish preprepare prepare postprepare " +
		"predependencies dependencies postdependencies pnpm:devPreinstall precommit prepush")
	return m.runOnInstall(func(name string) bool { return slices.Contains(events, name) }), err
}

// readPnpmWorkspace takes all but the lists of packages, since any of pnpm's settings can be there.
func readPnpmWorkspace(data []byte) (Manifest, error) {
	d, err := decode(yaml.Unmarshal, data)
	for _, key := range []string{"packages", "catalog", "catalogs", "overrides"} {
		delete(d, key)
	}
	return Manifest{always: d}, err
}

func readDeno(data []byte) (Manifest, error) {
	data, err := hujson.Standardize(bytes.Clone(data))
	if err != nil {
		return Manifest{}, err
	}
	d, err := decode(json.Unmarshal, data)
	return Manifest{always: d.pick("lint.plugins allowScripts"), scripts: d.entries("tasks"), runners: []string{"deno"}}, err
}

func readComposer(data []byte) (Manifest, error) {
	d, err := decode(json.Unmarshal, data)
	m := Manifest{always: d.pick("extra.hooks config.allow-plugins"), scripts: d.entries("scripts"), runners: []string{"composer"}}
	return m.runOnInstall(func(name string) bool {
		return strings.HasPrefix(name, "pre-") || strings.HasPrefix(name, "post-") || name == "init" || name == "command"
	}), err
}

func readPyproject(data []byte) (Manifest, error) {
	d, err := decode(toml.Unmarshal, data)
	m := Manifest{
		always: d.pick("build-system tool.setuptools.cmdclass tool.poetry.build tool.poetry.requires-plugins tool.pdm.plugins " +
			"tool.pdm.build.custom-hook tool.hatch.build.hooks tool.hatch.build.targets.wheel.hooks tool.hatch.metadata.hooks tool.mypy.plugins"),
		scripts: d.entries("tool.pdm.scripts tool.poe.tasks tool.taskipy.tasks tool.rye.scripts tool.pixi.tasks tool.hatch.envs.default.scripts"),
		runners: strings.Fields("pdm poe task rye pixi hatch"),
	}
	return m.runOnInstall(func(name string) bool { return strings.HasPrefix(name, "pre_") || strings.HasPrefix(name, "post_") }), err
}

func readTaskfile(data []byte) (Manifest, error) {
	d, err := decode(yaml.Unmarshal, data)
	m := Manifest{scripts: d.entries("tasks"), shared: d, runners: []string{"task"}, first: "default"}
	delete(d, "tasks")
	return m, err
}

// readBuild is for a file that is one program, of which any part may run when a hook starts one of its runners. Only a digest
// is kept, or each source that it lists would count as a script.
func readBuild(runners ...string) format {
	return func(data []byte) (Manifest, error) {
		return Manifest{shared: map[string]any{"its code": fmt.Sprintf("%x", sha256.Sum256(data))}, runners: runners}, nil
	}
}

// readLinter takes the settings with which ESLint or Prettier loads code, as an editor has them do.
func readLinter(data []byte) (Manifest, error) {
	if standard, err := hujson.Standardize(bytes.Clone(data)); err == nil {
		data = standard
	}
	d, err := decode(yaml.Unmarshal, data)
	return Manifest{always: d.pick("plugins parser parserOptions.parser extends overrides")}, err
}

// outsideRecipes names all of a Makefile that belongs to no one target.
const outsideRecipes = "the lines outside its recipes"

// recipeHeader matches a rule with plain names before its colon. One with a pattern or a variable there may be any target's.
var recipeHeader = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\w@./+ -]+?) *::?($|[^=:])`) })

// readRecipes reads a Makefile or a justfile: lines that name targets, each followed by indented commands.
func readRecipes(data []byte, runners ...string) Manifest {
	m := Manifest{scripts: map[string]any{}, shared: map[string]any{}, runners: runners}
	const mostTargets = 16 // of one rule, each of which gets a copy of its recipe
	isMake := runners[0] == "make"
	var targets []string
	for line := range strings.Lines(strings.ReplaceAll(string(data), "\\\n", " ")) {
		line = strings.TrimRight(line, " \t\r\n")
		if line == "" || line[0] == '#' || strings.HasPrefix(line, ".PHONY:") && !strings.ContainsAny(line, "$;") {
			continue
		}
		if inRecipe := line[0] == '\t' || line[0] == ' ' && !isMake; !inRecipe {
			targets = nil
			// Make expands a rule's own line whichever target is asked for.
			if header := recipeHeader().FindStringSubmatch(line); header != nil && line[0] != '.' {
				targets = strings.Fields(strings.TrimPrefix(header[1], "@"))
				if len(targets) > mostTargets {
					targets = nil
				} else if strings.Contains(line, "$") {
					add(m.shared, outsideRecipes, line)
				}
			}
		}
		if len(targets) == 0 {
			add(m.shared, outsideRecipes, line)
		} else if m.first == "" {
			m.first = targets[0]
		}
		for _, target := range targets {
			add(m.scripts, target, line)
		}
	}
	return m
}

// gemDeclaration matches a line of a Gemfile that only declares something, with words and plain strings. Any other is code.
var gemDeclaration = sync.OnceValue(func() *regexp.Regexp {
	const value = `('[^'\\]*'|"[^"\\#]*"|:\w+|\w+:|true|false|=>|%[iw]\[[\w ]*\]|[\s,\[\]])`
	return regexp.MustCompile(`^\s*((gem|source|ruby|group|platforms?)\s` + value + `+(do)?|gemspec|end)?\s*(#[^{]*)?$`)
})

func readGemfile(data []byte) (Manifest, error) {
	return linesThatRun(data, "its code", func(line string) bool { return !gemDeclaration().MatchString(line) }), nil
}

// readVersions takes the lines that give a path in place of a version.
func readVersions(data []byte) (Manifest, error) {
	return linesThatRun(data, "a path in place of a version", func(line string) bool {
		line, _, _ = strings.Cut(line, "#")
		return strings.Contains(line, "path:") || strings.Contains(line, "..") || strings.HasPrefix(strings.TrimSpace(line), "/")
	}), nil
}

func linesThatRun(data []byte, name string, runs func(line string) bool) Manifest {
	m := Manifest{always: map[string]any{}}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); runs(line) {
			add(m.always, name, line)
		}
	}
	return m
}

// textOf gives all the keys and values in a part, a line each.
func textOf(part any) string {
	var lines []string
	switch part := part.(type) {
	case []any:
		for _, item := range part {
			lines = append(lines, textOf(item))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(part)) {
			lines = append(lines, key, textOf(part[key]))
		}
	default:
		return fmt.Sprint(part)
	}
	return strings.Join(lines, "\n")
}

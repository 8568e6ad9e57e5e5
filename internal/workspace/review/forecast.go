package review

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// maxScript is how many bytes of a hook or script are read.
const maxScript = 64 << 10

// A forecast is the project as it would be after some changes, as far as its links and hooks go.
type forecast struct {
	*store.Workspace
	// watched has the paths that a hook, a setting or a well-known name leads to, each with the reason to call it out.
	watched map[string]string

	changed map[string]bool
	links   map[string]string         // the target of each change that is a link
	named   map[string]bool           // the paths that a hook or setting mentions
	hooks   []string                  // the text of each hook, and of the scripts that it runs
	stored  map[string]content.Digest // what an apply will write at each path
	hidden  map[string]bool           // the paths that are kept from the room

	// spell folds a name if the project's filesystem does. The keys of changed, links and hidden are folded from the
	// start, and those of watched and named after spellAsProject.
	spell func(name string) string
}

// ObeyedByGit lists the project's paths that git's hooks and settings are read from, or through.
func ObeyedByGit(ctx context.Context, w *store.Workspace) ([]string, error) {
	f, err := newForecast(ctx, w, nil, nil)
	if err != nil {
		return nil, err
	}
	delete(f.watched, ".")
	return xmaps.SortedKeys(f.watched), nil
}

// newForecast reads the git settings and hooks of each of the project's repositories, as the changes would leave them.
// links has the target of each change that is a link.
func newForecast(ctx context.Context, w *store.Workspace, changed []changes.Change, links map[string]string) (*forecast, error) {
	f := &forecast{
		Workspace: w,
		watched:   map[string]string{},
		changed:   map[string]bool{},
		named:     map[string]bool{},
		stored:    map[string]content.Digest{},
		spell:     func(name string) string { return name },
	}
	if (&scan.Spellings{Host: w.Host}).FoldsNames() {
		f.spell = scan.FoldName
	}
	f.links, f.hidden = spellKeys(links, f.spell), spellKeys(w.Hidden, f.spell)
	for _, c := range changed {
		f.changed[f.spell(c.Path)] = true
	}
	for _, r := range w.Repos() {
		if err := f.watchGit(ctx, r); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// inProject returns an absolute path relative to the project's root, and reports whether it is inside the project.
func (f *forecast) inProject(file string) (string, bool) {
	if file == f.Project.Root {
		return ".", true
	}
	return strings.CutPrefix(file, f.Project.Root+"/")
}

// resolve follows the links in an absolute path, which need not exist. It returns where the path ends and the links on
// the way.
func (f *forecast) resolve(file string) (end string, links []string) {
	const maxLinks = 40
	end = "/"
	for rest := strings.Split(file, "/"); len(rest) > 0 && len(links) < maxLinks; {
		next := filepath.Join(end, rest[0])
		rest = rest[1:]
		if next == "/proc" || next == "/dev/fd" { // where these lead depends on who asks
			return next, links
		}
		target, _ := os.Readlink(next)
		if name, ok := f.inProject(next); ok && relpath.IsCovered(f.changed, f.spell(name)) {
			target = f.links[f.spell(name)]
		}
		if target == "" {
			end = next
			continue
		}
		links = append(links, next)
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			end = "/"
		}
	}
	return end, links
}

// watch adds to watched each place in the project that an absolute path leads to or through, and returns where it ends.
func (f *forecast) watch(file, reason string) (end string) {
	end, links := f.resolve(file)
	for _, step := range append(links, end) {
		if name, ok := f.inProject(step); ok {
			f.watched[name] = reason
		}
	}
	return end
}

// watchGit watches a repository's settings files and hooks, and notes the commands in them.
func (f *forecast) watchGit(ctx context.Context, r store.Repo) error {
	if r.GitDir == "" {
		return nil
	}
	settings, err := r.ReadSettings(ctx)
	hooks := []string{filepath.Join(r.CommonDir, "hooks")}
	origins := map[string]bool{filepath.Join(r.CommonDir, "config"): true}
	for _, s := range settings {
		origins[s.Origin] = true
		switch section, _, _ := strings.Cut(s.Key, "."); {
		case s.Key == "core.hookspath":
			hooks = append(hooks, git.SettingPath(r.Root, s.Value))
		case section == "include" || section == "includeif":
			f.watch(git.SettingPath(filepath.Dir(s.Origin), s.Value), callout.GitSettings)
		case mayHoldCommand(section, s.Key):
			f.noteHook(r.At, s.Value)
		}
	}
	for file := range origins {
		if file != "" {
			f.watch(file, callout.GitSettings)
		}
	}
	// Scripts that hook managers and direnv run.
	f.noteHookFiles(r.At)
	for _, dir := range hooks {
		dir = f.watch(dir, callout.Hook)
		entries, _ := os.ReadDir(dir) // there need be none
		for _, e := range entries {
			if strings.Contains(e.Name(), ".") { // a sample, or a helper that counts only if a hook names it
				continue
			}
			f.noteHook(r.At, git.ReadPrefix(f.watch(dir+"/"+e.Name(), callout.Hook), maxScript))
		}
	}
	return err
}

// mayHoldCommand reports whether git may run the value of a setting.
func mayHoldCommand(section, key string) bool {
	switch section {
	case "core", "filter", "diff", "merge", "credential", "hook", "gpg":
		return !strings.HasSuffix(key, "file") && key != "core.worktree"
	}
	return false
}

// noteHookFiles notes the files of hook managers and their kin in the folder at, which is "" or ends in a slash.
func (f *forecast) noteHookFiles(at string) {
	for pattern := range strings.FieldsSeq(callout.HookFiles) {
		files, _ := filepath.Glob(text.Glob(f.Project.Root+"/"+at) + pattern) // the patterns are sound
		for _, file := range files {
			f.noteHook(at, git.ReadPrefix(file, maxScript))
		}
	}
}

// noteHook keeps a script that runs unasked in the folder at, and takes its words that look like paths, such as ./lint.sh
// or "$top"/tools/lint.
func (f *forecast) noteHook(at, script string) {
	if !slices.Contains(f.hooks, script) {
		f.hooks = append(f.hooks, script)
	}
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		onlyPrints := strings.HasPrefix(line, "echo ") && !strings.ContainsAny(line, "|;&`(")
		if onlyPrints || strings.HasPrefix(line, "#") {
			continue
		}
		for _, word := range callout.Words(line) {
			for more := strings.ContainsAny(word, "./"); more; {
				if name := path.Clean(at + word); !strings.HasPrefix(at, name+"/") { // its own folder is no script
					f.named[name] = true
				}
				_, word, more = strings.Cut(word, "/")
			}
		}
	}
}

// watchKnownLinks follows links such as ".vscode -> tools/editor".
func (f *forecast) watchKnownLinks() {
	names := xmaps.SortedKeys(f.links)
	for name, e := range f.Files {
		if e.Base.Kind == content.Link {
			names = append(names, name)
		}
	}
	top, _ := f.Host.Glance(".") // an overlay's manifest has few of the project's files
	for _, e := range top {
		if content.KindOf(e.Mode) == content.Link {
			names = append(names, e.Name)
		}
	}
	for _, name := range names {
		if reason := callout.Link(name); reason != "" {
			f.watch(filepath.Join(f.Project.Root, name), reason)
		}
	}
}

// watchStartFiles follows the user's shell start files into the project, by links and by the files that they source.
// They lead there when the project is a repository of dotfiles.
func (f *forecast) watchStartFiles() {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return
	}
	expand := strings.NewReplacer("~/", home+"/", "$HOME", home, "${HOME}", home, `"`, "")
	for name := range strings.FieldsSeq(callout.StartFiles) {
		words := callout.Words(expand.Replace(git.ReadPrefix(f.watch(home+"/"+name, callout.StartFile), maxScript)))
		for i := 1; i < len(words); i++ {
			if (words[i-1] == "source" || words[i-1] == ".") && filepath.IsAbs(words[i]) {
				f.watch(words[i], callout.StartFile)
			}
		}
	}
}

// spellAsProject folds the keys of watched and named, so that any spelling of a name counts where the project's
// filesystem ignores case.
func (f *forecast) spellAsProject() {
	f.watched, f.named = spellKeys(f.watched, f.spell), spellKeys(f.named, f.spell)
}

func spellKeys[V any](m map[string]V, spell func(string) string) map[string]V {
	spelled := make(map[string]V, len(m))
	for name, value := range m {
		spelled[spell(name)] = value
	}
	return spelled
}

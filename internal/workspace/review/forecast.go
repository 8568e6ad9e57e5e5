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

const maxScript = 64 << 10

// A forecast is the project as it would be after some changes, as far as its links and hooks go.
type forecast struct {
	*store.Workspace
	changed map[string]bool
	links   map[string]string         // the changes that are links, and their targets
	Watched map[string]string         // paths that a hook, setting or known name leads to, and why they count
	named   map[string]bool           // paths that a hook or setting mentions
	hooks   []string                  // the text of each, and of what it runs
	frozen  map[string]content.Digest // what an apply will write
	hidden  map[string]bool
	spell   func(name string) string // as all of those are keyed; watched and named only after spellAsProject
}

func NewForecast(ctx context.Context, w *store.Workspace, changes []changes.Change, links map[string]string) (*forecast, error) {
	f := &forecast{Workspace: w, changed: map[string]bool{}, Watched: map[string]string{}, named: map[string]bool{}, frozen: map[string]content.Digest{}}
	if f.spell = func(name string) string { return name }; (&scan.Spellings{Host: w.Host}).FoldsNames() {
		f.spell = scan.FoldName
	}
	f.links, f.hidden = spellKeys(links, f.spell), spellKeys(w.Hidden, f.spell)
	for _, c := range changes {
		f.changed[f.spell(c.Path)] = true
	}
	for _, r := range w.Repos() {
		if err := f.watchGit(ctx, r); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *forecast) inside(file string) (string, bool) {
	if file == f.Project.Root {
		return ".", true
	}
	return strings.CutPrefix(file, f.Project.Root+"/")
}

// follow resolves an absolute path, which need not exist, and lists the links on the way.
func (f *forecast) follow(file string) (end string, links []string) {
	const maxLinks = 40
	end = "/"
	for rest := strings.Split(file, "/"); len(rest) > 0 && len(links) < maxLinks; {
		next := filepath.Join(end, rest[0])
		rest = rest[1:]
		if next == "/proc" || next == "/dev/fd" { // where these lead depends on who asks
			return next, links
		}
		target, _ := os.Readlink(next)
		if name, ok := f.inside(next); ok && relpath.IsCovered(f.changed, f.spell(name)) {
			target = f.links[f.spell(name)]
		}
		if target == "" {
			end = next
			continue
		}
		if links, rest = append(links, next), append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
			end = "/"
		}
	}
	return end, links
}

// watch makes a file count, wherever in the project its path leads.
func (f *forecast) watch(file, reason string) (end string) {
	end, links := f.follow(file)
	for _, step := range append(links, end) {
		if name, ok := f.inside(step); ok {
			f.Watched[name] = reason
		}
	}
	return end
}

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
		case slices.Contains([]string{"core", "filter", "diff", "merge", "credential", "hook", "gpg"}, section) && !strings.HasSuffix(s.Key, "file") && s.Key != "core.worktree":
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
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") || strings.HasPrefix(line, "echo ") && !strings.ContainsAny(line, "|;&`(") {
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

// watchStartFiles follows the user's own into the project, as when that is a repository of dotfiles: by links, and by the
// files that they source.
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

// spellAsProject has names count in any spelling, if the project's filesystem does.
func (f *forecast) spellAsProject() {
	f.Watched, f.named = spellKeys(f.Watched, f.spell), spellKeys(f.named, f.spell)
}

func spellKeys[V any](m map[string]V, spell func(string) string) map[string]V {
	spelled := make(map[string]V, len(m))
	for name, value := range m {
		spelled[spell(name)] = value
	}
	return spelled
}

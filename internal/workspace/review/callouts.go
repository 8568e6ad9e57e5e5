package review

import (
	"context"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A CallOut is a changed file that the user's machine would run unasked, with the reason why it would.
type CallOut struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// CallOuts lists the changes and committed files that the host would run unasked.
func CallOuts(ctx context.Context, w *store.Workspace, r *Review) ([]CallOut, error) {
	links := map[string]string{}
	for _, c := range r.Files {
		if target, err := w.OwnView().Readlink(c.Path); err == nil {
			links[c.Path] = target
		}
	}
	return CallOutsOf(ctx, w, r.Files, links, nil, r.Histories)
}

// CallOutsOf adds to those of the changes the ones that a direct room's runs have left.
// An apply gives its steps, so that what is judged is what it will write, whatever the room does meanwhile.
func CallOutsOf(ctx context.Context, w *store.Workspace, changes []changes.Change, links map[string]string, steps []*merge.Step, histories []*history.History) ([]CallOut, error) {
	found, err := FindCallOuts(ctx, w, changes, links, steps, histories)
	all := []CallOut{}
	for _, stored := range w.Mode.Unlisted().CallOuts {
		all = append(all, CallOut(stored))
	}
	return append(all, found...), err
}

func FindCallOuts(ctx context.Context, w *store.Workspace, changes []changes.Change, links map[string]string, steps []*merge.Step, histories []*history.History) ([]CallOut, error) {
	var found []CallOut
	if len(changes)+len(histories) == 0 {
		return found, nil
	}
	f, err := NewForecast(ctx, w, changes, links)
	if err != nil {
		return nil, err
	}
	for _, s := range steps {
		f.frozen[s.Path] = s.After
	}
	f.watchKnownLinks()
	f.watchStartFiles()
	f.followScripts(changes, histories)
	for _, file := range w.Config.Policy {
		f.watch(file, callout.Policy)
	}
	f.spellAsProject()
	reasons := map[string]string{}
	for _, c := range changes {
		target, isLink := links[c.Path]
		if reasons[c.Path] = f.reason(c.Path, target, isLink); reasons[c.Path] == "" && f.choosesFilter(c.Path) {
			reasons[c.Path] = "it chooses filters for git to run"
		} else if reasons[c.Path] == "" && callout.IsManifest(c.Path) {
			reasons[c.Path] = f.changedScripts(ctx, c.Path)
		}
		if reasons[c.Path] == "" && f.hasPlaceholder(c.Path) {
			reasons[c.Path] = callout.Placeholder
		}
		if reasons[c.Path] == "" {
			if reasons[c.Path], err = f.exposes(ctx, c.Path); err != nil {
				return nil, err
			}
		}
	}
	for _, h := range histories {
		if err := f.addCommitted(ctx, h, reasons); err != nil {
			return nil, err
		}
	}
	for _, name := range xmaps.SortedKeys(reasons) {
		if reasons[name] != "" {
			found = append(found, CallOut{Path: name, Reason: reasons[name]})
		}
	}
	return found, nil
}

// addCommitted judges every version in the commits, since a checkout can bring any of them into the project.
func (f *forecast) addCommitted(ctx context.Context, h *history.History, reasons map[string]string) error {
	var ids []string
	for _, c := range h.Touched {
		if b := git.ParseBlob(c.New); b.Kind == content.Link {
			ids = append(ids, b.Id)
		}
	}
	targets := map[string]string{}
	if len(ids) > 0 {
		if err := h.Bare.Blobs(ctx, ids, func(id string, _ int64, data io.Reader) error {
			target, err := io.ReadAll(io.LimitReader(data, relpath.MaxPath))
			targets[id] = string(target)
			return err
		}); err != nil {
			return err
		}
	}
	for _, c := range h.Touched {
		name, b := h.At+c.Path, git.ParseBlob(c.New)
		reason := f.reason(name, targets[b.Id], b.Kind == content.Link)
		switch {
		case relpath.IsCovered(f.hidden, f.spell(name)):
			reason = changes.ReasonHidden
		case strings.HasPrefix(c.New, git.Gitlink) && !f.Git.Submodules[name]:
			reason = "it makes a folder a submodule, and git obeys a .git in one"
		case reason == "" && reasons[name] == "" && callout.IsManifest(name):
			var err error
			if reason, err = f.committedScripts(ctx, h, c); err != nil {
				return err
			}
		}
		if reason != "" && reasons[name] == "" {
			reasons[name] = reason + " (in a commit)"
		}
	}
	return nil
}

func (f *forecast) reason(name, target string, isLink bool) string {
	if isLink {
		if reason := f.linkReason(name, target); reason != "" {
			return reason
		}
	}
	if reason := callout.File(name); reason != "" {
		return reason
	}
	for dir := name; ; dir = relpath.Parent(dir) {
		if reason := f.Watched[f.spell(dir)]; reason != "" && (dir != "." || relpath.Parent(name) == "." && !strings.Contains(name, ".")) {
			return reason
		} else if dir == "." {
			break
		}
	}
	if f.named[f.spell(name)] {
		return "a hook or setting of the project's names it"
	}
	// Git takes any folder with these for a repository, and a shell's prompt runs git in each folder that it enters.
	if base := callout.Fold(path.Base(name)); base == "config" || base == "head" || base == "commondir" {
		_, noHead := f.View().Stat(relpath.Join(relpath.Parent(name), "HEAD"))
		_, noCommon := f.View().Stat(relpath.Join(relpath.Parent(name), "commondir"))
		_, noConfig := f.View().Stat(relpath.Join(relpath.Parent(name), "config"))
		if noHead == nil && (noCommon == nil || noConfig == nil) {
			return callout.GitSettings
		}
	}
	return ""
}

// hasPlaceholder reports whether a changed lock file has a registry's address as only a room can use it.
func (f *forecast) hasPlaceholder(name string) bool {
	const maxLockFile = 32 << 20
	if !callout.RecordsAddresses(name) {
		return false
	}
	text, _ := f.readChanged(name, maxLockFile) // it may have been deleted
	return callout.HasPlaceholder(text)
}

// choosesFilter reports whether a .gitattributes names a filter in a line that the project's does not have.
func (f *forecast) choosesFilter(name string) bool {
	if !strings.EqualFold(path.Base(name), ".gitattributes") {
		return false
	}
	var old []byte
	if !f.Traits.InPlace {
		old, _ = f.Host.ReadFile(name, relpath.MaxIgnoreFile)
	}
	text, err := f.readChanged(name, relpath.MaxIgnoreFile)
	return err != nil && !safefs.Absent(err) || slices.ContainsFunc(strings.Split(string(text), "\n"), func(line string) bool {
		return strings.Count(line, "filter=") > strings.Count(line+" ", "filter=lfs ") && !slices.Contains(strings.Split(string(old), "\n"), line)
	})
}

func (f *forecast) linkReason(name, target string) string {
	parts := strings.Split(target, "/")
	if !filepath.IsAbs(target) {
		target = filepath.Join(f.Project.Root, relpath.Parent(name)) + "/" + target
	}
	end, _ := f.follow(target)
	inside, ok := f.inside(end)
	// Where "a/.." leads depends on what a is, which a later change can alter.
	first := slices.IndexFunc(parts, func(part string) bool { return part != ".." && part != "." })
	switch {
	case !ok || first >= 0 && slices.Contains(parts[first:], ".."):
		return callout.LinkOut
	case relpath.IsCovered(f.hidden, f.spell(inside)) || slices.ContainsFunc(append(parts, strings.Split(inside, "/")...), f.Project.Reserved):
		return callout.LinkPrivate
	}
	return callout.Link(name)
}

package review

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

const (
	maxManifestFile  = 1 << 20
	reasonUnreadable = "a hook or an install may run a part of it, and it cannot be parsed"
)

// followScripts adds to the hooks all that they and an install run: the scripts of the project's manifests, and the
// shell scripts that any of those name.
func (f *forecast) followScripts(changed []changes.Change, histories []*history.History) {
	f.noteHookFiles("") // also where the project is no repository
	manifests := f.manifestsAbove(changed, histories)
	followed := map[string]bool{}
	for known := -1; known != len(f.hooks); {
		known = len(f.hooks)
		for name, m := range manifests {
			for _, command := range m.Commands(f.hooks) {
				f.noteHook(strings.TrimSuffix(name, filepath.Base(name)), command)
			}
		}
		for _, name := range xmaps.SortedKeys(f.named) {
			if !followed[name] && filepath.IsLocal(name) {
				followed[name] = true
				f.followShellScript(name)
			}
		}
	}
}

// followShellScript notes the project's file at name as a hook, if it is a shell script.
func (f *forecast) followShellScript(name string) {
	data, _ := f.Host.ReadFile(name, maxScript) // most words name no file
	first, _, _ := strings.Cut(string(data), "\n")
	if strings.HasSuffix(name, ".sh") || strings.HasPrefix(first, "#!") && strings.Contains(first, "sh") {
		f.noteHook("", string(data))
		f.noteHook(relpath.Parent(name)+"/", string(data))
	}
}

// manifestsAbove reads the project's own manifests in each folder that has a change below it.
func (f *forecast) manifestsAbove(changed []changes.Change, histories []*history.History) map[string]callout.Manifest {
	folders := map[string]bool{".": true}
	note := func(name string) {
		for dir := relpath.Parent(name); !folders[dir]; dir = relpath.Parent(dir) {
			folders[dir] = true
		}
	}
	for _, c := range changed {
		note(c.Path)
	}
	for _, h := range histories {
		for _, c := range h.Touched {
			note(h.At + c.Path)
		}
	}
	manifests := map[string]callout.Manifest{}
	for dir := range folders {
		entries, _ := os.ReadDir(filepath.Join(f.Project.Root, dir)) // it may be new
		for _, e := range entries {
			if name := relpath.Join(dir, e.Name()); callout.IsManifest(name) {
				manifests[name] = earlierManifest(name, f.Host, name)
			}
		}
	}
	return manifests
}

// earlierManifest reads a version to compare with. One that is missing or damaged has no scripts, so all count as new.
func earlierManifest(name string, dir safefs.Reader, file string) callout.Manifest {
	data, _ := dir.ReadFile(file, maxManifestFile)
	m, err := callout.ReadManifest(name, data)
	if err != nil {
		return callout.Manifest{}
	}
	return m
}

// readChanged reads a changed file as it would land.
func (f *forecast) readChanged(name string, limit int64) ([]byte, error) {
	if c := f.stored[name]; c.Kind.IsFile() {
		return f.State.ReadFile(store.ContentPath(c), limit)
	}
	return f.OwnView().ReadFile(name, limit)
}

// changedScripts says why a changed manifest is called out, or gives "". A script that is as in the base, or as the
// user has it now, is not the room's doing.
func (f *forecast) changedScripts(ctx context.Context, name string) string {
	data, err := f.readChanged(name, maxManifestFile)
	if safefs.Absent(err) {
		return ""
	} else if err != nil {
		return reasonUnreadable
	}
	var earlier []callout.Manifest
	if base := f.Files[name].Base; base.Kind.IsFile() && f.Contents().Fetch(ctx, base) == nil {
		earlier = append(earlier, earlierManifest(name, f.State, store.ContentPath(base)))
	}
	if !f.Traits.EditsProject {
		earlier = append(earlier, earlierManifest(name, f.Host, name))
	}
	return f.scriptsReason(name, data, earlier...)
}

// committedScripts is changedScripts for what one commit does to a manifest.
func (f *forecast) committedScripts(ctx context.Context, h *history.History, c git.TreeChange) (string, error) {
	before, after := git.ParseBlob(c.Old), git.ParseBlob(c.New)
	if !after.Kind.IsFile() {
		return "", nil
	}
	ids := []string{after.ID}
	if before.Kind.IsFile() {
		ids = append(ids, before.ID)
	}
	texts := map[string][]byte{}
	if err := h.Bare.Blobs(ctx, ids, func(id string, size int64, data io.Reader) (err error) {
		if size <= maxManifestFile {
			texts[id], err = io.ReadAll(data)
		}
		return err
	}); err != nil {
		return "", err
	}
	data, read := texts[after.ID]
	if !read {
		return reasonUnreadable, nil
	}
	if earlier, err := callout.ReadManifest(c.Path, texts[before.ID]); err == nil {
		return f.scriptsReason(c.Path, data, earlier), nil
	}
	return f.scriptsReason(c.Path, data), nil
}

// scriptsReason names the scripts in a manifest that run unasked and that are in none of its earlier versions, or
// returns "".
func (f *forecast) scriptsReason(name string, data []byte, earlier ...callout.Manifest) string {
	const mostNamed = 8
	m, err := callout.ReadManifest(name, data)
	if err != nil {
		return reasonUnreadable
	}
	changed := m.Changed(f.hooks, earlier...)
	if len(changed) == 0 {
		return ""
	}
	if len(changed) > mostNamed {
		changed = append(changed[:mostNamed], fmt.Sprintf("and %d more", len(changed)-mostNamed))
	}
	return fmt.Sprintf("a hook or an install runs what has changed in it: %.400s", strings.Join(changed, ", "))
}

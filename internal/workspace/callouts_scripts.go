package workspace

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/safefs"
)

const (
	maxManifestFile  = 1 << 20
	reasonUnreadable = "a hook or an install may run a part of it, and it cannot be parsed"
)

// followScripts adds to the hooks all that they and an install run: the scripts of the project's manifests, and the
// shell scripts that any of those name.
func (f *forecast) followScripts(changes []Change, histories []*history) {
	f.noteHookFiles("") // also where the project is no repository
	manifests := f.manifestsAbove(changes, histories)
	followed := map[string]bool{}
	for known := -1; known != len(f.hooks); {
		known = len(f.hooks)
		for name, m := range manifests {
			for _, command := range m.Commands(f.hooks) {
				f.noteHook(strings.TrimSuffix(name, filepath.Base(name)), command)
			}
		}
		for _, name := range sortedKeys(f.named) {
			if !followed[name] && filepath.IsLocal(name) {
				followed[name] = true
				f.followShellScript(name)
			}
		}
	}
}

func (f *forecast) followShellScript(name string) {
	data, _ := f.host.ReadFile(name, maxScript) // most words name no file
	first, _, _ := strings.Cut(string(data), "\n")
	if strings.HasSuffix(name, ".sh") || strings.HasPrefix(first, "#!") && strings.Contains(first, "sh") {
		f.noteHook("", string(data))
		f.noteHook(parent(name)+"/", string(data))
	}
}

// manifestsAbove reads the project's own manifests in each folder that has a change below it.
func (f *forecast) manifestsAbove(changes []Change, histories []*history) map[string]callout.Manifest {
	folders := map[string]bool{".": true}
	note := func(name string) {
		for dir := parent(name); !folders[dir]; dir = parent(dir) {
			folders[dir] = true
		}
	}
	for _, c := range changes {
		note(c.Path)
	}
	for _, h := range histories {
		for _, c := range h.touched {
			note(h.at + c.Path)
		}
	}
	manifests := map[string]callout.Manifest{}
	for dir := range folders {
		entries, _ := os.ReadDir(filepath.Join(f.project.Root, dir)) // it may be new
		for _, e := range entries {
			if name := join(dir, e.Name()); callout.IsManifest(name) {
				manifests[name] = earlierManifest(name, f.host, name)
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
	if c := f.frozen[name]; c.Kind.isFile() {
		return f.state.ReadFile(c.stored(), limit)
	}
	return f.own().ReadFile(name, limit)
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
	if base := f.Files[name].Base; base.Kind.isFile() && f.fetch(ctx, base) == nil {
		earlier = append(earlier, earlierManifest(name, f.state, base.stored()))
	}
	if !f.traits.InPlace {
		earlier = append(earlier, earlierManifest(name, f.host, name))
	}
	return f.scriptsReason(name, data, earlier...)
}

// committedScripts is changedScripts for what one commit does to a manifest.
func (f *forecast) committedScripts(ctx context.Context, h *history, c treeChange) (string, error) {
	before, after := parseBlob(c.Old), parseBlob(c.New)
	if !after.kind.isFile() {
		return "", nil
	}
	ids := []string{after.id}
	if before.kind.isFile() {
		ids = append(ids, before.id)
	}
	texts := map[string][]byte{}
	if err := h.bare.blobs(ctx, ids, func(id string, size int64, data io.Reader) (err error) {
		if size <= maxManifestFile {
			texts[id], err = io.ReadAll(data)
		}
		return err
	}); err != nil {
		return "", err
	}
	data, read := texts[after.id]
	if !read {
		return reasonUnreadable, nil
	}
	if earlier, err := callout.ReadManifest(c.Path, texts[before.id]); err == nil {
		return f.scriptsReason(c.Path, data, earlier), nil
	}
	return f.scriptsReason(c.Path, data), nil
}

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

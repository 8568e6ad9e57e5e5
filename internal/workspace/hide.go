package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/safefs"
)

// Names of untracked files that stay out of a room unasked.
var (
	secretFiles = []string{
		".env", ".envrc", ".dev.vars", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token",
		"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials.json", "secrets.toml", "kubeconfig",
	}
	secretSuffixes = []string{
		".env", ".key", ".p12", ".pfx", ".p8", ".ppk", ".jks", ".keystore", ".tfstate", ".tfstate.backup", ".tfvars",
	}
	secretFolders = []string{".ssh", ".aws", ".gnupg", ".kube"}
	// .env.local is a secret, and .env.example is not.
	exampleSuffixes = []string{".example", ".sample", ".template", ".dist"}
	// Published packages hold test keys and certificates that they need, and nothing of the user's.
	packageFolders = []string{"node_modules", "site-packages"}
)

// looksSecret judges a file of the project by its name, and a .pem by whether it holds a key.
func looksSecret(host *safefs.Dir, name string, isFolder bool) bool {
	base := strings.ToLower(path.Base(name))
	endsWith := func(suffix string) bool { return strings.HasSuffix(base, suffix) }
	pem := !isFolder && endsWith(".pem")
	switch {
	case isFolder && !slices.Contains(secretFolders, base):
		return false
	case !isFolder && !pem && !slices.Contains(secretFiles, base) && !slices.ContainsFunc(secretSuffixes, endsWith) &&
		(!strings.HasPrefix(base, ".env.") || slices.ContainsFunc(exampleSuffixes, endsWith)):
		return false
	case slices.ContainsFunc(strings.Split(name, "/"), func(dir string) bool { return slices.Contains(packageFolders, dir) }):
		return false
	case pem:
		data, err := host.ReadFile(name, 4<<20)
		return err != nil || bytes.Contains(data, []byte("PRIVATE KEY"))
	}
	return true
}

// HidePattern turns what the user wrote in the folder dir into globs over the project. A glob with no
// slash matches at any depth. One with a slash is taken from both dir and the top, since either may be meant.
func (p Project) HidePattern(text, dir string) ([]string, error) {
	glob := path.Clean(text)
	if Within(glob, p.Root) {
		glob, dir = "."+glob[len(p.Root):], p.Root
	}
	here := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, `\`, `\\`).Replace(dir[len(p.Root):])
	globs := []string{path.Join("."+here, glob), path.Clean(glob)}
	if !strings.Contains(strings.TrimSuffix(text, "/"), "/") && glob != "." && glob != ".." {
		globs = []string{"**/" + glob}
	}
	globs = slices.DeleteFunc(slices.Compact(globs), func(g string) bool { return g == "." || Within(g, "..") })
	if len(globs) == 0 || path.IsAbs(glob) || !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("bad --hide %q: write a glob for files inside the project, as in 'certs/*.key'", text)
	}
	return globs, nil
}

// MatchesAny reports whether any of the globs matches a path.
func MatchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

func (w *Workspace) refuseTracked(globs []string) error {
	if len(globs) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(w.Git.Tracked)) {
		for p := name; p != "."; p = path.Dir(p) {
			if MatchesAny(globs, p) {
				return fmt.Errorf("--hide matches %s, which git tracks, so the room could read it from the history anyway; narrow the glob, or untrack the file and remove it from the history", name)
			}
		}
	}
	return nil
}

// hide takes what the room must not see out of a listing of the project, and records it.
func (s *syncer) hide(l *listing) {
	found := map[string]bool{}
	untracked := func(name string) bool { return !s.Git.Tracked[name] && !s.trackedFolders[name] }
	for name, it := range l.items {
		if MatchesAny(s.hideGlobs, name) || looksSecret(s.host, name, it.Mode.IsDir()) && untracked(name) && !s.alreadySeen(name) {
			found[name] = true
			// Hiding a link means hiding what it leads to.
			if target, ok := s.project.linkTarget(name, it); ok && untracked(target) {
				found[target] = true
			}
		}
		// A bare repository has hooks and credentials, as a .git does.
		if dir, ok := strings.CutSuffix(name, "/HEAD"); ok && untracked(dir) && isGitDir(s.host, dir) {
			found[dir] = true
		}
	}
	if len(found) == 0 {
		return
	}
	for name := range l.items {
		if covered(found, name) {
			delete(l.items, name)
			if !covered(found, path.Dir(name)) {
				s.hidden[name] = true
			}
		}
	}
}

// alreadySeen reports whether the room has had this very file, as when it made a test key that was then applied.
func (s *syncer) alreadySeen(name string) bool {
	e, ok := s.Files[name]
	if !ok || !e.Base.Kind.isFile() {
		return false
	}
	same, _, _ := holds(s.host, name, e.Base, e.Host)
	return same
}

// evict removes from the room what an earlier run copied and this one hides. It removes no work of the room's.
func (s *syncer) evict(ctx context.Context) error {
	if s.fresh {
		return nil
	}
	targets := map[string]bool{}
	for name := range s.hidden {
		if _, copied := s.Files[name]; copied {
			targets[name] = true
		}
	}
	if len(s.hideGlobs) > 0 {
		// The room is searched, not the project: it can hold what the project no longer does.
		l, err := scanner{root: s.tree, reserved: s.project.reserved}.scan(ctx, ".")
		if err != nil {
			return err
		}
		for name := range l.unread {
			return fmt.Errorf("cannot hide anything while %s in the room cannot be read; make it readable, or use another room with -n NAME", name)
		}
		for name := range l.items {
			if MatchesAny(s.hideGlobs, name) || s.hidden[name] {
				targets[name] = true
			}
		}
	}
	for _, bulk := range s.bulks() {
		if slices.ContainsFunc(slices.Collect(maps.Keys(targets)), func(name string) bool { return Within(name, bulk) || Within(bulk, name) }) {
			if err := s.expand(bulk); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if !covered(targets, path.Dir(name)) {
			if err := s.evictAll(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// evictAll removes the project's files at and below top. Files that the room made itself stay.
func (s *syncer) evictAll(ctx context.Context, top string) error {
	l, err := scanAll(ctx, s.tree, top)
	if err != nil {
		return err
	}
	names := append([]string{top}, slices.Sorted(maps.Keys(l.items))...)
	var copies []string
	for _, name := range names {
		e := s.Files[name]
		now, _, err := read(s.tree, name)
		onHost, _, _ := holds(s.host, name, now, safefs.Info{})
		switch {
		case err == nil && !now.Kind.isFile():
		case err == nil && (now == e.Base || onHost):
			copies = append(copies, name)
		case e.Base.Kind.isFile() && MatchesAny(s.hideGlobs, top):
			return fmt.Errorf("cannot hide %s: the room has its own version of %s; apply it, delete it in the room, or use another room with -n NAME", top, name)
		}
	}
	for _, name := range copies {
		if err := errors.Join(s.intend(name, entry{}), s.tree.Remove(name)); err != nil {
			return err
		}
	}
	for _, name := range slices.Backward(names) {
		_ = s.tree.RemoveDir(name) // if it is a folder, and empty
	}
	before := len(s.Files)
	maps.DeleteFunc(s.Files, func(name string, _ entry) bool { return Within(name, top) })
	s.dirty = s.dirty || len(s.Files) < before
	return nil
}

package workspace

import (
	"bytes"
	"context"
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

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

func (w *Workspace) refuseTracked(globs []string) error {
	if len(globs) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(w.Git.Tracked)) {
		for p := name; p != "."; p = path.Dir(p) {
			if matchesAny(globs, p) {
				return fmt.Errorf("--hide matches %s, which git tracks, so the room could read it from the history anyway; narrow the glob, or untrack the file and remove it from the history", name)
			}
		}
	}
	return nil
}

// hide takes what the room must not see out of a listing of the project, and records it.
func (s *syncer) hide(l *listing) {
	found := map[string]bool{}
	for name, it := range l.items {
		if matchesAny(s.hideGlobs, name) || !s.Git.Tracked[name] && !s.trackedFolders[name] &&
			looksSecret(s.host, name, it.Mode.IsDir()) && !s.alreadySeen(name) {
			found[name] = true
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
	for _, name := range slices.Sorted(maps.Keys(s.hidden)) {
		if s.Hidden[name] || s.fresh {
			continue
		}
		changed, err := s.firstChanged(ctx, name)
		switch {
		case err != nil:
			return err
		case changed == "":
			if err := s.tree.RemoveAll(name); err != nil {
				return err
			}
		case matchesAny(s.hideGlobs, name):
			return fmt.Errorf("cannot hide %s: the room has its own version of %s; apply it, delete it in the room, or use another room with -n NAME", name, changed)
		}
		maps.DeleteFunc(s.Files, func(p string, _ entry) bool { return Within(p, name) })
	}
	return nil
}

// firstChanged names a file at or below top of which only the room has a copy, or gives "".
func (s *syncer) firstChanged(ctx context.Context, top string) (string, error) {
	l, err := scanAll(ctx, s.tree, top)
	if err != nil {
		return "", err
	}
	for _, name := range append(slices.Collect(maps.Keys(l.items)), top) {
		c, _, err := read(s.tree, name)
		if err != nil {
			return name, nil //nolint:nilerr // what cannot be read may be work
		}
		if onHost, _, _ := holds(s.host, name, c, safefs.Info{}); c.Kind.isFile() && c != s.Files[name].Base && !onHost {
			return name, nil
		}
	}
	return "", nil
}

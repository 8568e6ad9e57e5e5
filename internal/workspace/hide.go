package workspace

import (
	"bytes"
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

// LooksSecret judges a file by its name, and a .pem by whether it holds a key.
func LooksSecret(host *safefs.Dir, name string, isFolder bool) bool {
	if !hasSecretName(name, isFolder) {
		return false
	}
	if strings.EqualFold(path.Ext(name), ".pem") && !hasPart(name, secretFolders) {
		data, err := host.ReadFile(name, 4<<20)
		return err != nil || bytes.Contains(data, []byte("PRIVATE KEY"))
	}
	return true
}

func hasSecretName(name string, isFolder bool) bool {
	base := strings.ToLower(name[strings.LastIndexByte(name, '/')+1:])
	endsWith := func(suffix string) bool { return strings.HasSuffix(base, suffix) }
	secret := !isFolder && (slices.Contains(secretFiles, base) || slices.ContainsFunc(secretSuffixes, endsWith) || endsWith(".pem") ||
		strings.HasPrefix(base, ".env.") && !slices.ContainsFunc(exampleSuffixes, endsWith))
	if !secret && (name[0] == '.' || strings.Contains(name, "/.")) {
		secret = hasPart(name, secretFolders)
	}
	return secret && !hasPart(name, packageFolders)
}

var globEscaper = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, `\`, `\\`)

// Literal gives the glob that matches one path.
func Literal(name string) string { return globEscaper.Replace(name) }

// HidePattern turns what the user wrote in the folder dir into globs over the project. A glob with no
// slash matches at any depth. One with a slash is taken from both dir and the top, since either may be meant.
func (p Project) HidePattern(text, dir string) ([]string, error) {
	if Alternatives(text) > mostAlternatives {
		return nil, fmt.Errorf("bad --hide %.80q: its braces give over %d alternatives; write several globs", text, mostAlternatives)
	}
	glob := path.Clean(text)
	if Within(glob, p.Root) {
		glob, dir = "."+glob[len(p.Root):], p.Root
	}
	here := globEscaper.Replace(dir[len(p.Root):])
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

const mostAlternatives = 256

// Alternatives is about how many times over a glob's braces multiply the work of a match.
func Alternatives(glob string) int {
	alternatives := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		alternatives = min(alternatives*(1+max(1, strings.Count(group, ","))), mostAlternatives+1)
	}
	return alternatives
}

// MatchesAny reports whether any of the globs matches a path.
func MatchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

func (w *Workspace) refuseTracked(globs []string) error {
	if len(globs) == 0 {
		return nil
	}
	for _, name := range sortedKeys(w.Git.Tracked) {
		for p := name; p != "."; p = parent(p) {
			if MatchesAny(globs, p) {
				return fmt.Errorf("--hide matches %s, which git tracks, so the room could read it from the history anyway; narrow the glob, or untrack the file and remove it from the history", name)
			}
		}
	}
	return nil
}

// hide adds to s.hidden what the room must not see of a listing of the project.
func (s *syncer) hide(l *listing) {
	untracked := func(name string) bool { return !s.Git.Tracked[name] && !s.trackedFolders()[name] }
	for name, it := range l.items {
		if MatchesAny(s.options.Hide, name) || LooksSecret(s.host, name, it.Mode.IsDir()) && untracked(name) && !s.alreadySeen(name) {
			s.hidden[name] = true
			// Hiding a link means hiding what it leads to.
			if target, ok := s.project.linkTarget(name, it); ok && untracked(target) {
				s.hidden[target] = true
			}
		}
		// A bare repository has hooks and credentials, as a .git does.
		if dir, ok := strings.CutSuffix(name, "/HEAD"); ok && untracked(dir) && isGitDir(s.host, dir) {
			s.hidden[dir] = true
		}
	}
	maps.DeleteFunc(s.hidden, func(name string, _ bool) bool { return covered(s.hidden, parent(name)) })
}

// dropHidden leaves in a listing only what goes into the room.
func (s *syncer) dropHidden(l *listing) {
	maps.DeleteFunc(l.items, func(name string, it item) bool { return kindOf(it.Mode) == special || covered(s.hidden, name) })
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

package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/safefs"
)

// The names of secrets. Such a file comes into a room only as it is committed, if at all.
var (
	secretFiles = []string{
		".env", ".envrc", ".flaskenv", ".dev.vars", ".secrets", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd",
		".git-credentials", ".vault-token", ".vault_pass", ".vault-pass", ".vault_password", ".s3cfg", ".boto", ".dockercfg", ".terraformrc", ".sentryclirc",
		"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", "kubeconfig", "wp-config.php",
		"credentials.json", "credentials.toml", "credentials.yml", "credentials.yaml", "credentials.csv", "credentials.tfrc.json",
		"secrets.toml", "secrets.json", "secrets.yml", "secrets.yaml", "secrets.properties", "key.properties", "keystore.properties",
		"settings.local.json", "local.settings.json", "application_default_credentials.json",
	}
	secretSuffixes = []string{
		".env", ".key", ".pem", ".p12", ".pfx", ".p8", ".ppk", ".jks", ".keystore", ".keytab", ".kdbx", ".ovpn", ".kubeconfig",
		".tfstate", ".tfvars", ".tfvars.json", ".secret", ".publishsettings", "_accesskeys.csv",
	}
	// Google's consoles give the keys that they hand out names with these in them, and the ending .json.
	secretWords   = []string{"serviceaccountkey", "service-account", "service_account", "client_secret", "firebase-adminsdk"}
	secretPaths   = []string{"/config/database.yml", "/.docker/config.json"}
	secretFolders = []string{".ssh", ".aws", ".azure", ".gnupg", ".kube", ".secrets"}
	// .env.local is a secret, and .env.example is not.
	secretPrefixes  = []string{".env.", ".env-", ".env_", ".envrc.", ".dev.vars."}
	exampleSuffixes = []string{".example", ".sample", ".template", ".dist", "-example", "-sample", "_example", "_sample"}
	// An editor's or a person's copy of a secret is one too.
	backupSuffixes = []string{"~", "#", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo"}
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
	secret := !isFolder && isSecretFile(name)
	if !secret && (name[0] == '.' || strings.Contains(name, "/.")) {
		secret = hasPart(name, secretFolders)
	}
	return secret && !hasPart(name, packageFolders)
}

func isSecretFile(name string) bool {
	start := strings.LastIndexByte(name, '/') + 1
	base := strings.ToLower(name[start:])
	endsWith := func(suffix string) bool { return strings.HasSuffix(base, suffix) }
	startsWith := func(prefix string) bool { return strings.HasPrefix(base, prefix) }
	contains := func(word string) bool { return strings.Contains(base, word) }
	isAt := func(place string) bool { return name == place[1:] || strings.HasSuffix(name, place) }
	if i := slices.IndexFunc(backupSuffixes, endsWith); i >= 0 && len(base) > len(backupSuffixes[i]) {
		original := strings.TrimPrefix(strings.TrimSuffix(base, backupSuffixes[i]), "#")
		if endsWith(".swp") || endsWith(".swo") { // Vim puts a dot in front, unless there is one
			return isSecretFile(name[:start]+original) || isSecretFile(name[:start]+strings.TrimPrefix(original, "."))
		}
		return isSecretFile(name[:start] + original)
	}
	return slices.Contains(secretFiles, base) || slices.ContainsFunc(secretSuffixes, endsWith) || slices.ContainsFunc(secretPaths, isAt) ||
		endsWith(".json") && slices.ContainsFunc(secretWords, contains) ||
		startsWith(".") && slices.ContainsFunc(secretPrefixes, startsWith) && !slices.ContainsFunc(exampleSuffixes, endsWith)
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
func (s *screener) hide(l *listing) {
	untracked := func(name string) bool { return !s.Git.Tracked[name] && !s.trackedFolders()[name] }
	for name, it := range l.items {
		if MatchesAny(s.hideGlobs, name) || LooksSecret(s.host, name, it.Mode.IsDir()) && untracked(name) && !s.isRoomsOwn(name) && !s.including.names(name) {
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
	s.leaveOut(l)
	outermost(s.hidden)
}

// searchBudget is how many names an overlay's start looks at for secrets and repositories in dependency and build folders.
const searchBudget = 20_000

// hideUnread hides the folders that a scan could not list, since there is no telling what is in them.
func (s *screener) hideUnread(l *listing) {
	for name, err := range l.unread {
		if errors.Is(err, errLarge) {
			continue
		}
		for len(name) > maxPath/2 && parent(name) != "." { // a mask there would have too long a path
			name = parent(name)
		}
		s.hidden[name] = true
	}
}

// reservedInIgnored finds git's folders in the ignored folders that a scan has entered, where it takes no note of them.
func (s *screener) reservedInIgnored(l *listing) (reserved []string) {
	for dir := range l.entered {
		if !l.items[dir].ignored {
			continue
		}
		entries, _ := s.host.Glance(dir) // or it is hidden as unread
		for _, e := range entries {
			if name := join(dir, e.Name); s.project.reserved(name) {
				reserved = append(reserved, name)
			}
		}
	}
	return reserved
}

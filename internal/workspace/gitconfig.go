package workspace

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// The settings that a room's git inherits; * stands for the name of a remote, branch or submodule. None of them
// names a program or holds a credential.
var inherited = []string{
	"user.name", "user.email", "init.defaultbranch", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote",
	"author.name", "author.email", "committer.name", "committer.email",
	"merge.ff", "merge.conflictstyle", "rebase.autosquash", "rebase.autostash", "fetch.prune", "diff.algorithm", "diff.renames",
	"core.whitespace", "core.quotepath", "core.safecrlf", "core.precomposeunicode",
	"core.autocrlf", "core.eol", "core.filemode", "core.symlinks", "core.ignorecase",
	"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse",
	"extensions.objectformat", "extensions.partialclone",
	"remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.promisor", "remote.*.partialclonefilter",
	"branch.*.remote", "branch.*.merge", "submodule.*.url", "submodule.*.active", "submodule.*.branch", "submodule.active",
}

type setting struct {
	key, value string
	origin     string // its file, if it has one
}

func (p Project) readSettings(ctx context.Context) ([]setting, error) {
	out, err := p.git(ctx, "config", "--list", "--show-origin", "-z")
	var settings []setting
	for record := range slices.Chunk(strings.Split(out, "\x00"), 2) {
		if len(record) < 2 {
			break
		}
		var s setting
		var hasValue bool
		if s.key, s.value, hasValue = strings.Cut(record[1], "\n"); !hasValue {
			s.value = "true"
		}
		if file, ok := strings.CutPrefix(record[0], "file:"); ok {
			s.origin = settingPath(p.Root, file)
		}
		settings = append(settings, s)
	}
	return settings, err
}

// refuseRoomsSettings comes before a git that would run what the settings with one of the prefixes name.
func (w *Workspace) refuseRoomsSettings(p Project, settings []setting, prefixes ...string) error {
	writable := w.roomsFolders()
	for _, s := range settings {
		if s.origin == "" || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.key, prefix) }) {
			continue
		}
		if file := hostpath.Real(s.origin); !hostpath.Within(file, p.gitDir) && !hostpath.Within(file, p.commonDir) && hostpath.Changeable(writable, file) {
			return fmt.Errorf("git would run what %.100q says, which is set in %q, where the room can write; check it, and move it to .git/config or ~/.gitconfig", s.key, file)
		}
	}
	return nil
}

// roomsFolders lists the host's folders in which a room can write.
func (w *Workspace) roomsFolders() []string {
	return slices.DeleteFunc(hostpath.Distrusted(), func(dir string) bool { return dir == w.project.Root && !w.traits.InPlace })
}

// settingPath reads a path in a setting, which is relative to dir.
func settingPath(dir, value string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return os.Getenv("HOME") + "/" + rest
	} else if filepath.IsAbs(value) {
		return value
	}
	return dir + "/" + value
}

// UserConfig gives a ~/.gitconfig for a room: the user's name and address, for repositories made inside.
func (p Project) UserConfig(ctx context.Context) []byte {
	settings, _ := p.readSettings(NeedingAnswers(ctx)) // a plain folder needs no git, so a failure ends only this
	return formatSettings(slices.DeleteFunc(settings, func(s setting) bool {
		return !strings.HasPrefix(s.key, "user.") && !strings.HasPrefix(s.key, "init.")
	}))
}

// roomConfig writes the room's .git/config.
func roomConfig(settings []setting) []byte {
	body, version := formatSettings(settings), 0
	if bytes.Contains(body, []byte("[extensions]\n")) {
		version = 1
	}
	if usesLFS(settings) {
		body = append(body, lfsFilter...)
	}
	return fmt.Appendf(nil, "[core]\n\trepositoryformatversion = %d\n\tbare = false\n\tlogallrefupdates = true\n%s", version, body)
}

// formatSettings writes those of the settings that a room inherits.
func formatSettings(settings []setting) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var body []byte
	current := ""
	for _, s := range settings {
		first, last := strings.IndexByte(s.key, '.'), strings.LastIndexByte(s.key, '.')
		if first < 0 {
			continue
		}
		section, name := s.key[:first], s.key[last+1:]
		generic, header := s.key, "["+section+"]"
		if first != last {
			generic, header = section+".*."+name, fmt.Sprintf(`[%s "%s"]`, section, quote.Replace(s.key[first+1:last]))
		}
		if !slices.Contains(inherited, generic) {
			continue
		}
		if header != current {
			body, current = append(body, header+"\n"...), header
		}
		if strings.HasSuffix(name, "url") || name == "remote" {
			s.value = withoutCredentials(s.value)
		}
		body = fmt.Appendf(body, "\t%s = \"%s\"\n", name, quote.Replace(s.value))
	}
	return body
}

// withoutCredentials drops from a remote's address whatever may be a token. Over HTTP that includes the user name.
func withoutCredentials(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		return address
	}
	u, err := url.Parse(address)
	if err != nil {
		rest, _, _ = strings.Cut(rest[strings.LastIndexByte(rest, '@')+1:], "?")
		return scheme + "://" + rest
	}
	if u.User != nil && strings.Contains(u.Scheme, "ssh") {
		u.User = url.User(u.User.Username())
	} else {
		u.User = nil
	}
	u.RawQuery = ""
	return u.String()
}

// Remotes lists the addresses of the project's remotes and submodules.
func (p Project) Remotes(ctx context.Context) (addresses []string) {
	settings, _ := p.readSettings(ctx) // a plain folder has none
	for _, s := range settings {
		if section, _, _ := strings.Cut(s.key, "."); (section == "remote" || section == "submodule") && strings.HasSuffix(s.key, "url") {
			addresses = append(addresses, withoutCredentials(s.value))
		}
	}
	return addresses
}

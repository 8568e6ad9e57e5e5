package git

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// inherited lists the settings that a room's git gets from the user's; * stands for the name of a remote, branch or submodule.
// None of them names a program or holds a credential.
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

// A Setting is one line of git config --list.
type Setting struct {
	Key, Value string
	Origin     string // its file, if it has one
}

// ReadSettings returns all the settings that git has in the project, the weakest first.
func (p Project) ReadSettings(ctx context.Context) ([]Setting, error) {
	out, err := p.Git(ctx, "config", "--list", "--show-origin", "-z")
	var settings []Setting
	for record := range slices.Chunk(strings.Split(out, "\x00"), 2) {
		if len(record) < 2 {
			break
		}
		key, value, hasValue := strings.Cut(record[1], "\n")
		if !hasValue {
			value = "true"
		}
		s := Setting{Key: key, Value: value}
		if file, ok := strings.CutPrefix(record[0], "file:"); ok {
			s.Origin = SettingPath(p.Root, file)
		}
		settings = append(settings, s)
	}
	return settings, err
}

// SettingPath returns the absolute form of a path in a setting. A relative one starts from dir.
func SettingPath(dir, value string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return os.Getenv("HOME") + "/" + rest
	}
	if filepath.IsAbs(value) {
		return value
	}
	return dir + "/" + value
}

// UserConfig gives a ~/.gitconfig for a room: the user's name and address, for repositories made inside.
func (p Project) UserConfig(ctx context.Context) []byte {
	settings, _ := p.ReadSettings(CancelOnNoAnswer(ctx)) // a plain folder needs no git, so a failure ends only this
	return FormatSettings(slices.DeleteFunc(settings, func(s Setting) bool {
		return !strings.HasPrefix(s.Key, "user.") && !strings.HasPrefix(s.Key, "init.")
	}))
}

// RoomConfig returns the text of the room's .git/config, given the project's settings.
func RoomConfig(settings []Setting) []byte {
	body := FormatSettings(settings)
	version := 0
	if bytes.Contains(body, []byte("[extensions]\n")) {
		version = 1
	}
	if usesLFS(settings) {
		body = append(body, lfsFilter...)
	}
	return fmt.Appendf(nil, "[core]\n\trepositoryformatversion = %d\n\tbare = false\n\tlogallrefupdates = true\n%s", version, body)
}

// FormatSettings writes those of the settings that a room inherits.
func FormatSettings(settings []Setting) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var body []byte
	current := ""
	for _, s := range settings {
		first, last := strings.IndexByte(s.Key, '.'), strings.LastIndexByte(s.Key, '.')
		if first < 0 {
			continue
		}
		section, name := s.Key[:first], s.Key[last+1:]
		generic, header := s.Key, "["+section+"]"
		if first != last {
			generic = section + ".*." + name
			header = fmt.Sprintf(`[%s "%s"]`, section, quote.Replace(s.Key[first+1:last]))
		}
		if !slices.Contains(inherited, generic) {
			continue
		}
		if header != current {
			body = append(body, header+"\n"...)
			current = header
		}
		if strings.HasSuffix(name, "url") || name == "remote" {
			s.Value = withoutCredentials(s.Value)
		}
		body = fmt.Appendf(body, "\t%s = \"%s\"\n", name, quote.Replace(s.Value))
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
	settings, _ := p.ReadSettings(ctx) // a plain folder has none
	for _, s := range settings {
		section, _, _ := strings.Cut(s.Key, ".")
		if (section == "remote" || section == "submodule") && strings.HasSuffix(s.Key, "url") {
			addresses = append(addresses, withoutCredentials(s.Value))
		}
	}
	return addresses
}

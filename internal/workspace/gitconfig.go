package workspace

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// The settings that a room's git inherits; * stands for a remote's or branch's name. None of them
// names a program or holds a credential.
var inherited = []string{
	"user.name", "user.email", "init.defaultbranch", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote",
	"core.autocrlf", "core.eol", "core.filemode", "core.symlinks", "core.ignorecase",
	"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse",
	"extensions.objectformat", "extensions.partialclone",
	"remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.promisor", "remote.*.partialclonefilter",
	"branch.*.remote", "branch.*.merge",
}

// roomConfig writes the room's .git/config.
func roomConfig(settings []setting) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var body []byte
	version, current := 0, "[core]"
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
		if section == "extensions" {
			version = 1
		}
		if header != current {
			body, current = append(body, header+"\n"...), header
		}
		if section == "remote" && strings.HasSuffix(name, "url") || name == "remote" {
			s.value = withoutCredentials(s.value)
		}
		body = fmt.Appendf(body, "\t%s = \"%s\"\n", name, quote.Replace(s.value))
	}
	return fmt.Appendf(nil, "[core]\n\trepositoryformatversion = %d\n\tbare = false\n\tlogallrefupdates = true\n%s", version, body)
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

package audit

import (
	"cmp"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// Where Windows's drives and network shares are, as paths are spelled here.
const drives, shares = "/mnt/", "/mnt/unc/"

// A volume is the drive or share of Windows that holds the current folder. No other share is looked at, since that would
// log in to a server which a stranger's file names.
type volume struct {
	name string // C: or //server/share
	top  string // its spelling; empty for a distribution of WSL, whose paths are Linux's own
}

func volumeOf(dir string) volume {
	parts := strings.Split(slashed(dir), "/")
	if parts[0] != "" || len(parts) < 4 {
		return volume{parts[0], drives + strings.ToLower(strings.TrimSuffix(parts[0], ":"))}
	}
	name := strings.Join(parts[:4], "/")
	if listed("wsl$ wsl.localhost", strings.ToLower(parts[2])) {
		return volume{name, ""}
	}
	return volume{name, shares + name[2:]}
}

func slashed(native string) string {
	name := strings.ReplaceAll(native, `\`, "/")
	if share, ok := strings.CutPrefix(name, "//?/UNC/"); ok {
		return "//" + share
	}
	return strings.TrimPrefix(name, "//?/")
}

func isLetter(s string) bool { return len(s) == 1 && 'a' <= s[0]|0x20 && s[0]|0x20 <= 'z' }

func (v volume) spell(native string) string {
	name := slashed(native)
	first, _, _ := strings.Cut(name, "/")
	switch n := len(v.name); {
	case len(name) >= n && strings.EqualFold(name[:n], v.name) && (len(name) == n || name[n] == '/'):
		name = v.top + name[n:]
	case strings.HasSuffix(first, ":") && isLetter(first[:len(first)-1]):
		name = drives + strings.ToLower(name[:1]) + name[2:]
	case strings.HasPrefix(name, "//"):
		name = shares + name[2:]
	case strings.HasPrefix(name, "/"):
		name = v.top + name
	default:
		return name
	}
	return cmp.Or(strings.TrimSuffix(name, "/"), "/")
}

func (v volume) native(name string) string {
	rest, mounted := strings.CutPrefix(name, drives)
	switch letter, below, _ := strings.Cut(rest, "/"); {
	case mounted && isLetter(letter):
		name = strings.ToUpper(letter) + ":/" + below
	case hostpath.Within(name, cmp.Or(v.top, "/")) && (v.top != "" || !strings.HasPrefix(name, shares) && !strings.HasPrefix(name, "//")):
		name = v.name + "/" + strings.TrimPrefix(name[len(v.top):], "/")
	default:
		return ""
	}
	return strings.ReplaceAll(name, "/", `\`)
}

package wsl

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/text"
)

// Decode reads what wsl.exe has printed. Its own words are UTF-16, mostly with no mark, unless WSL_UTF8 is set and it
// knows that variable. Those of a Linux program are passed on as they are.
func Decode(output []byte) string {
	decoded := string(output)
	if bytes.HasPrefix(output, []byte("\xff\xfe")) || bytes.IndexByte(output, 0) >= 0 {
		decoded = text.UTF16LE.Decode(output)
	}
	return strings.ReplaceAll(decoded, "\r", "")
}

// A Distribution is one that is installed.
type Distribution struct {
	Name    string
	Version int // of WSL
	Default bool
}

// OfAnEngine reports whether a container engine keeps the distribution for itself.
func (d Distribution) OfAnEngine() bool {
	return strings.HasPrefix(d.Name, "docker-desktop") || strings.HasPrefix(d.Name, "rancher-desktop") || strings.HasPrefix(d.Name, "podman-")
}

// ParseList reads the table of wsl.exe --list --verbose. It goes by no heading or state, which may be translated.
func ParseList(table string) (all []Distribution) {
	for line := range strings.Lines(table) {
		line, isDefault := strings.CutPrefix(strings.TrimSpace(line), "*")
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		if version, err := strconv.Atoi(fields[len(fields)-1]); err == nil && (version == 1 || version == 2) {
			all = append(all, Distribution{fields[0], version, isDefault})
		}
	}
	return all
}

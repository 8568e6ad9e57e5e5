package toolchain

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A Setting is a file in the room's home that points a tool at the user's registries. Being the user's level of
// settings, it yields to a project's own, as it does outside.
type Setting struct {
	Path string `json:"path"`
	// Text is the whole file, and "" if the tool's defaults will do. With Keys, it is lines of KEY=VALUE instead, which
	// replace the lines with those keys.
	Text string   `json:"text,omitempty"`
	Keys []string `json:"keys,omitempty"`
}

// marker is in each whole file, as a comment.
const marker = "Written by room at each start. Delete this line to keep your changes."

func wholeFile(path, text string) Setting {
	switch {
	case text == "":
	case strings.HasSuffix(path, ".xml"):
		text = "<!-- " + marker + " -->\n" + text
	default:
		text = "# " + marker + "\n" + text
	}
	return Setting{Path: path, Text: text}
}

// set adds a line. An empty value only removes the key's old one.
func (s *Setting) set(key, value string) {
	s.Keys = append(s.Keys, key)
	if value != "" && !strings.ContainsAny(key+value, "\r\n") {
		s.Text += key + "=" + value + "\n"
	}
}

// over returns what the file should hold, given what it does. It reports false if the room has made the file its own, so
// that the setting cannot be made.
func (s Setting) over(old string) (string, bool) {
	if len(s.Keys) == 0 {
		if old != "" && !strings.Contains(old, marker) {
			return old, s.Text == ""
		}
		return s.Text, true
	}
	var kept strings.Builder
	for line := range strings.Lines(old) {
		if key, _, _ := strings.Cut(line, "="); !slices.Contains(s.Keys, strings.TrimSpace(key)) {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return kept.String() + s.Text, true
}

// write brings the setting's file in a room's home up to date, and reports whether the setting then holds. The room can put
// anything in its way.
func (s Setting) write(home *safefs.Dir) bool {
	const largest = 1 << 20
	old, err := home.ReadFile(s.Path, largest)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s.Text == ""
	}
	content, ok := s.over(string(old))
	switch {
	case content == string(old):
		return ok
	case content == "":
		return home.Remove(s.Path) == nil
	}
	return home.WriteFile(s.Path, []byte(content)) == nil
}

package git

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/workspace/content"
)

// A TreeChange is one path's entries in two trees, each "MODE ID" or "".
type TreeChange struct{ Path, Old, New string }

// ParseRaw reads git's --raw -z format, without renames.
func ParseRaw(out string) (changes []TreeChange) {
	entry := func(mode, id string) string {
		if mode == "000000" {
			return ""
		}
		return mode + " " + id
	}
	for fields := strings.Split(out, "\x00"); len(fields) > 1; fields = fields[1:] {
		if about := strings.Fields(strings.TrimLeft(fields[0], "\n:")); len(about) == 5 {
			changes = append(changes, TreeChange{fields[1], entry(about[0], about[2]), entry(about[1], about[3])})
			fields = fields[1:]
		}
	}
	return changes
}

// A Blob is a file in a commit.
type Blob struct {
	Kind content.Kind
	ID   string
}

// ParseBlob reads a tree entry of the form "MODE ID". The empty string gives an absent Blob.
func ParseBlob(treeEntry string) Blob {
	mode, id, _ := strings.Cut(treeEntry, " ")
	k, _ := strconv.ParseUint(mode, 8, 32) // "" is absent
	return Blob{content.Kind(k), id}
}

// QuotePath writes a path in git's C style, so that no name can end its line and start a command.
func QuotePath(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c == '"' || c == '\\' || c >= 0x7f {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return `"` + b.String() + `"`
}

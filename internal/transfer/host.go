package transfer

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/git"
)

// Into returns the Destination of a copy to a name, given the two paths as the user typed them.
func Into(name, source, destination string) Destination {
	base := path.Base(source)
	if source == "~" || source == "~/" || base == ".." || base == "/" {
		base = "."
	}
	return Destination{Name: name, Base: base, Folder: strings.HasSuffix(destination, "/")}
}

// A HostPath is the host's end of a copy. The caller closes it.
type HostPath struct {
	Tree        // the nearest folder that exists at or above the path
	Name string // in that
	dir  string // the Tree's path
}

// OpenHostPath resolves a path that the user has typed. It follows the user's links, and none that a room could have made.
func OpenHostPath(p state.Place, writable hostpath.Writable, typed string) (HostPath, error) {
	full := hostpath.Real(p.Absolute(typed))
	if link := writable.FirstLink(p.Absolute(typed)); link != "" {
		return HostPath{}, fmt.Errorf("%s goes through the link %s, which a room could have made; if you mean where it leads, write %s", typed, link, text.Shell(full))
	}
	dir := full
	for info, err := os.Stat(dir); dir != "/" && (err != nil || !info.IsDir()); info, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	top, err := safefs.Open(dir)
	if err != nil {
		return HostPath{}, err
	}
	return HostPath{Tree: Tree{Top: top}, Name: below(dir, full), dir: dir}, nil
}

// below returns the name of a path in a folder that holds it.
func below(dir, full string) string {
	name, _ := filepath.Rel(dir, full) // both are absolute
	return name
}

// Close releases the tree.
func (h HostPath) Close() { h.Top.Close() }

// Full returns the absolute path of a name in the tree.
func (h HostPath) Full(name string) string { return filepath.Join(h.dir, name) }

func isDotGit(name string) bool { return git.IsDotGit(name, ".git", "git~1") }

// Outbound is the Filter for what comes out of a room. The host's programs would follow a link, and its git would obey a .git.
func Outbound(name string, mode fs.FileMode) string {
	switch {
	case isLink(mode):
		return "it is a link"
	case isDotGit(path.Base(name)):
		return "git would run what it names"
	}
	return ""
}

// Risks returns the absolute paths of the files that a Delivery has for the host, each with the reason to ask before it is
// placed, or "". It goes by names alone, so a manifest counts whatever it holds. It fails for a file that no answer lets through.
func (h HostPath) Risks(p state.Place, d *Delivery) ([]Note, error) {
	var notes []Note
	for _, it := range d.items {
		full := h.Full(path.Join(d.Target, it.name))
		name := full // the names of the folders that the user works in say nothing of the file
		if hostpath.Within(full, p.Project.Root) {
			name = below(p.Project.Root, full)
		}
		switch {
		case hostpath.Within(callout.Fold(full), callout.Fold(p.State)):
			return nil, fmt.Errorf("%s is in room's state; choose another place", full)
		case slices.ContainsFunc(strings.Split(name, "/"), isDotGit):
			return nil, fmt.Errorf("nothing of a room's is copied to %s, since git would run what it names; take commits with room apply or room export", full)
		case !it.mode.IsDir():
			notes = append(notes, Note{full, it.risk(p, full, name)})
		}
	}
	return notes, nil
}

func (it item) risk(p state.Place, full, name string) string {
	inProject := hostpath.Within(full, p.Project.Root)
	switch reason := callout.File(name); {
	case reason != "":
		return reason
	case callout.IsManifest(name):
		return "a hook or an install may run what it names"
	case callout.Fold(path.Base(name)) == ".gitattributes":
		return "it chooses filters for git to run"
	case callout.Fold(path.Base(name)) == "head":
		return "it can make its folder a repository, whose settings git obeys"
	case it.replaces:
		return "it replaces a file of yours, with no undo"
	case it.mode&0o111 != 0 && !inProject: // as in a folder on the PATH, or one of hooks
		return "it is a program"
	case !inProject && isAmongSettings(p.Home, full):
		return "your programs keep their settings there"
	}
	return ""
}

// isAmongSettings reports whether a path is at or below a hidden name of the home folder, or a Mac's Library. No list could
// name all that is obeyed there, such as .ssh/authorized_keys or an editor's plugins.
func isAmongSettings(home, full string) bool {
	name, inHome := strings.CutPrefix(callout.Fold(full), callout.Fold(hostpath.Real(home))+"/")
	return inHome && (strings.HasPrefix(name, ".") || strings.HasPrefix(name, "library/"))
}

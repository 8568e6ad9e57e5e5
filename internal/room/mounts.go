package room

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// Room's own files, as the workload sees them.
const (
	ownInRoom    = "/run/room"
	binInRoom    = ownInRoom + "/bin"
	bundleInRoom = ownInRoom + "/ca.pem"
)

// spec shows the room its home, at the path that it has outside, and more.
func (r *Room) spec(more ...boundary.Mount) boundary.Spec {
	home := boundary.Mount{Source: filepath.Join(r.dir, homeDir), Target: r.home, Writable: true}
	return boundary.Spec{Hostname: hostname, Address: gate.Address, Mounts: append([]boundary.Mount{home}, more...)}
}

// A mount is one --mount.
type mount struct {
	boundary.Mount
	typed string // the source before its links were followed
}

// parseMount reads SRC[:DST][:rw].
func (p Place) parseMount(text string) (mount, error) {
	var m mount
	parts := strings.Split(text, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && (last == "rw" || last == "ro") {
		m.Writable, parts = last == "rw", parts[:len(parts)-1]
	}
	if len(parts) > 2 || slices.Contains(parts, "") {
		return m, errors.New("write SRC[:DST][:rw], as in ~/data:/data")
	}
	source := p.absolute(parts[0])
	m.Source, m.Target = realPath(source), filepath.Join(realPath(filepath.Dir(source)), filepath.Base(source))
	if m.typed = source; len(parts) == 2 {
		m.Target = p.absolute(parts[1])
	}
	switch _, err := os.Stat(m.Source); {
	case errors.Is(err, fs.ErrNotExist):
		return m, fmt.Errorf("%s does not exist; create it, or correct the path", source)
	case err != nil:
		return m, fmt.Errorf("%w; mount something that you can read", err)
	case !utf8.ValidString(m.Source + m.Target):
		return m, errors.New("the path is not UTF-8; rename it")
	case workspace.Within(ownInRoom, m.Target) || workspace.Within(m.Target, ownInRoom) || workspace.Within(m.Target, "/proc") || m.Target == "/dev" || m.Target == "/etc":
		return m, fmt.Errorf("the room needs %s for itself; choose another place with SRC:DST", m.Target)
	case m.Writable && (workspace.Within(p.state, m.Source) || workspace.Within(m.Source, p.state)):
		return m, fmt.Errorf("the room could then rewrite its own rules in %s; mount a narrower folder, or drop :rw", p.state)
	}
	return m, nil
}

// checkLinks refuses a mount whose source is chosen by a link that this room could have made: one in
// the project, or in a folder that it has or ever had writable.
func (r *Room) checkLinks(mounts []mount) error {
	changeable := append([]string{r.Project.Root}, r.record.Writable...)
	for _, m := range mounts { // another room may have had these same mounts
		if m.Writable {
			changeable = append(changeable, m.Source)
		}
	}
	for _, m := range mounts {
		if link := firstLinkIn(changeable, m.typed, 0); link != "" {
			return fmt.Errorf("--mount %s goes through the link %s, which a room could have made; if you mean where it leads, write --mount %s", m.typed, link, text.Shell(m.Source+":"+m.Target))
		}
	}
	return nil
}

// firstLinkIn names a link on the way to path that lies in one of the folders, or gives "".
func firstLinkIn(folders []string, path string, depth int) string {
	const maxLinks = 40
	for ; path != "/" && depth < maxLinks; path = filepath.Dir(path) {
		target, err := os.Readlink(path)
		if err != nil {
			continue
		}
		parent := realPath(filepath.Dir(path))
		if slices.ContainsFunc(folders, func(folder string) bool { return workspace.Within(parent, folder) }) {
			return path
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		if link := firstLinkIn(folders, filepath.Clean(target), depth+1); link != "" {
			return link
		}
	}
	return ""
}

// absolute reads a path as typed in the user's folder. A shell does not expand the ~ in --mount=~/x or in a:~/b.
func (p Place) absolute(path string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return filepath.Join(p.home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(p.Dir, path)
}

// Output resolves the path of a file or folder that the user has asked for.
func (p Place) Output(path string) (string, error) {
	full := realPath(p.absolute(path))
	if path == "" || workspace.Within(full, p.state) {
		return "", fmt.Errorf("%q is no place for an export; name one outside room's state", path)
	}
	if link := firstLinkIn([]string{p.Project.Root}, p.absolute(path), 0); link != "" {
		return "", fmt.Errorf("%s goes through the link %s, which a room could have made; if you mean where it leads, write %s", path, link, text.Shell(full))
	}
	return full, nil
}

// InProject turns paths as the user typed them into paths from the project's top.
func (p Place) InProject(paths []string) ([]string, error) {
	inside := make([]string, len(paths))
	for i, path := range paths {
		full := p.absolute(path)
		if !workspace.Within(full, p.Project.Root) {
			full = realPath(full)
		}
		if !workspace.Within(full, p.Project.Root) || path == "" {
			return nil, fmt.Errorf("%q is outside the project; name paths in %s", path, p.Project.Root)
		}
		inside[i] = filepath.Clean("." + full[len(p.Project.Root):])
	}
	return inside, nil
}

// checkHidden holds what a sync hid against the flags. It returns what is really out of the room's
// sight, since a mount shows the project's own files, and the --hide values that matched nothing.
func (r *Room) checkHidden(p *plan, hidden []string) (unseen, idle []string, err error) {
	for _, name := range hidden {
		path := filepath.Join(r.Project.Root, name)
		i := slices.IndexFunc(p.mounts, func(m boundary.Mount) bool {
			coveredByCopy := m.Source == m.Target && !workspace.Within(m.Source, r.Project.Root)
			return !coveredByCopy && (workspace.Within(path, m.Source) || workspace.Within(m.Source, path))
		})
		switch {
		case i < 0:
			unseen = append(unseen, name)
		case workspace.MatchesAny(p.sync.Hide, name):
			return nil, nil, fmt.Errorf("--mount %s would show %s, which --hide hides; mount something narrower", p.mounts[i].Source, name)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(p.hides)) {
		if !slices.ContainsFunc(hidden, func(name string) bool { return workspace.MatchesAny(p.hides[text], name) }) {
			idle = append(idle, text)
		}
	}
	return unseen, idle, nil
}

package room

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/workspace"
)

// Room's own files, as the workload sees them.
const (
	ownInRoom    = "/run/room"
	binInRoom    = ownInRoom + "/bin"
	bundleInRoom = ownInRoom + "/ca.pem"
)

// spec shows the room its home and its copy of the project at the paths that they have outside.
func (r *Room) spec(more ...boundary.Mount) boundary.Spec {
	return boundary.Spec{Hostname: hostname, Address: gate.Address, Mounts: append([]boundary.Mount{
		{Source: filepath.Join(r.dir, homeDir), Target: r.home, Writable: true},
		{Source: workspace.Tree(r.dir), Target: r.Project.Root, Writable: true},
		{Source: workspace.Objects(r.dir), Target: workspace.ObjectsInRoom},
	}, more...)}
}

// parseMount reads SRC[:DST][:rw].
func (p Place) parseMount(text string) (boundary.Mount, error) {
	var m boundary.Mount
	parts := strings.Split(text, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && (last == "rw" || last == "ro") {
		m.Writable, parts = last == "rw", parts[:len(parts)-1]
	}
	if len(parts) > 2 || slices.Contains(parts, "") {
		return m, errors.New("write SRC[:DST][:rw], as in ~/data:/data")
	}
	source := p.absolute(parts[0])
	m.Source, m.Target = realPath(source), filepath.Join(realPath(filepath.Dir(source)), filepath.Base(source))
	if len(parts) == 2 {
		m.Target = p.absolute(parts[1])
	}
	switch _, err := os.Stat(m.Source); {
	case errors.Is(err, fs.ErrNotExist):
		return m, fmt.Errorf("%s does not exist; create it, or correct the path", source)
	case err != nil:
		return m, fmt.Errorf("%w; mount something that you can read", err)
	case !utf8.ValidString(m.Source + m.Target):
		return m, errors.New("the path is not UTF-8; rename it")
	case workspace.Within(ownInRoom, m.Target) || workspace.Within(m.Target, ownInRoom) || workspace.Within(m.Target, "/proc") || m.Target == "/dev":
		return m, fmt.Errorf("the room needs %s for itself; choose another place with SRC:DST", m.Target)
	case m.Writable && (workspace.Within(p.state, m.Source) || workspace.Within(m.Source, p.state)):
		return m, fmt.Errorf("the room could then rewrite its own rules in %s; mount a narrower folder, or drop :rw", p.state)
	}
	return m, nil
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

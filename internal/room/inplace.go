package room

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/supervisor"
)

// Behind Seatbelt a room has no mounts and no network of its own. It has each file at the path that the host has it at:
// its copy and its home in the state, and whatever else it is shown where that lies.

// An inPlacePlan is what only such a run has.
type inPlacePlan struct {
	proxy    supervisor.Ports // one, once it is open
	password string
}

func (p *plan) checkInPlace(r *Room, _ Options) error {
	for _, m := range p.settings.Mounts {
		if p.traits().InPlace && hostpath.Within(m.Target, r.Project.Root) {
			return fmt.Errorf("the seatbelt boundary has no mounts, so it cannot put %s into the room's copy; move it out of the project and mount it there, or use --boundary container", m.Target)
		}
	}
	return nil
}

// placeSpec moves a Spec's mounts to their sources if the boundary has no mounts, apart from those that it has to refuse.
func (r *Room) placeSpec(name string, spec boundary.Spec) boundary.Spec {
	if !all.Traits(name).InPlace {
		return spec
	}
	spec.Mounts = slices.Clone(spec.Mounts)
	for i, m := range spec.Mounts {
		if hostpath.Within(m.Source, r.Folder) || r.linked(m) && hostpath.Real(m.Target) != m.Source {
			spec.Mounts[i].Target = m.Source
		}
	}
	spec.InPlace.Denied = []string{r.Home, r.State, r.Project.Root} // under a wider mount too
	return spec
}

func (p *plan) completeInPlace(r *Room, spec *boundary.Spec) {
	if !p.traits().InPlace {
		return
	}
	spec.InPlace.Proxy = p.proxy[0].Host
	denied, readable := r.partialsInPlace(p)
	spec.InPlace.Denied, spec.InPlace.Readable = slices.Concat(spec.InPlace.Denied, denied, p.coveredPaths()), readable
	for _, port := range p.settings.Publish {
		spec.InPlace.Served = append(spec.InPlace.Served, port.Room)
	}
}

// inCopy gives the path at which the room has one of the project's.
func (r *Room) inCopy(name, path string) string {
	if all.Traits(name).InPlace && hostpath.Within(path, r.Project.Root) {
		return r.Tree() + path[len(r.Project.Root):]
	}
	return path
}

// inRoom gives a command with its program at the path that the room has that at.
func (p *plan) inRoom(r *Room, argv []string) []string {
	program := r.inCopy(p.boundary.Boundary, argv[0])
	if p.traits().InPlace && program == boundary.Program {
		program, _ = Program() // without it, no room starts
	}
	return append([]string{program}, argv[1:]...)
}

// placeOf gives what stands in the room for a path that it would have with mounts, and reports whether anything does.
func (p *plan) placeOf(r *Room, path string) (string, bool) {
	switch {
	case hostpath.Within(path, ownInRoom):
		return r.Path(state.StartDir, filepath.Base(path)), true
	case hostpath.Within(path, r.Project.Root):
		return r.inCopy(p.boundary.Boundary, path), true
	case slices.ContainsFunc(p.mounts, func(m boundary.Mount) bool {
		return hostpath.Within(path, m.Target) && hostpath.Real(m.Target) == m.Source
	}):
		return path, true
	case hostpath.Within(path, r.Home):
		return r.Path(state.HomeDir, path[len(r.Home):]), true
	}
	return path, inSystem(path) || !filepath.IsAbs(path)
}

// moveIn changes an environment that was made for mounts and a network of the room's own.
func (p *plan) moveIn(r *Room, env map[string]string) {
	var path []string
	for _, dir := range filepath.SplitList(env["PATH"]) {
		if dir, there := p.placeOf(r, dir); there { // some searches end at a program that is denied
			path = append(path, dir)
		}
	}
	for _, name := range slices.Concat(bundleVars, []string{"PWD"}, slices.Collect(maps.Keys(p.tools.Env))) {
		env[name], _ = p.placeOf(r, env[name])
	}
	env["HOME"], env["PATH"] = r.Path(state.HomeDir), withDeveloper(strings.Join(path, ":"))
	env["ROOM_SOCKS"] = fmt.Sprintf("room:%s@127.0.0.1:%d", p.password, p.proxy[0].Host)
	proxy, direct := "http://"+env["ROOM_SOCKS"], ""
	if len(p.settings.Publish) > 0 { // or else localhost is the host's, and so behind the gate
		direct = "localhost,127.0.0.1,::1"
	}
	setProxy(env, proxy, direct)
	env["GOENV"] = env["HOME"] + "/.config/go/env" // where @go puts its settings, and Go on macOS does not look
	// Node's fetch then takes the proxy, and Go from 1.27 the bundle.
	env["NODE_USE_ENV_PROXY"], env["GODEBUG"] = "1", "x509sslcertoverrideplatform=1"
}

// withDeveloper puts Xcode's tools before their stand-ins in /usr/bin, which keep a cache where the room cannot write.
func withDeveloper(path string) string {
	dirs := filepath.SplitList(path)
	if i := slices.Index(dirs, "/usr/bin"); i >= 0 && boundary.Developer() != "" {
		dirs = slices.Insert(dirs, i, boundary.Developer()+"/usr/bin")
	}
	return strings.Join(dirs, ":")
}

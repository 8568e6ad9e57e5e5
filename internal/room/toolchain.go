package room

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/toolchain"
)

// A toolchainPlan is what a run has of the user's compilers and registries.
type toolchainPlan struct {
	tools   toolchain.Tools
	answers map[string]toolchain.Answer // for each ecosystem that a rule names
}

func (p *plan) toolHost(r *Room) toolchain.Host {
	return toolchain.Host{Home: r.Home, Env: p.linuxEnv(r.Where()), Changeable: func(path string) bool { return p.changeable(r, path) }}
}

// readToolchains expands the rules' ecosystems, and shows the room the user's toolchains.
func (p *plan) readToolchains(r *Room, _ Options) error {
	if err := p.readRegistries(r); err != nil {
		return err
	}
	if p.tools.Env = map[string]string{}; p.boundary.Image == "" { // which brings its own
		p.tools = toolchain.Find(p.toolHost(r), toolchain.Room{
			Project: r.Project.Root, Private: append(windows().Places(), r.State, hostpath.Real(filepath.Dir(config.Path(r.Home)))), Shown: inSystem,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(p.answers)) {
		if name == "apt" && p.traits().Root { // who can install, with the image's own sources, keys and list of packages
			continue
		}
		maps.Copy(p.tools.Env, p.answers[name].Env)
		for _, path := range p.answers[name].Show {
			if _, err := os.Stat(path); err == nil && !p.changeable(r, path) && !p.inWindows(r.Where(), path) {
				p.tools.Views = append(p.tools.Views, toolchain.View{Source: hostpath.Real(path), Target: path})
			}
		}
	}
	var mounts []boundary.Mount
	for _, v := range p.tools.Views {
		if slices.ContainsFunc(p.mounts, func(m boundary.Mount) bool { return hostpath.Within(v.Target, m.Target) }) {
			continue
		}
		if obstacle := r.obstacle(v); obstacle != "" && !p.traits().InPlace {
			p.remarks = append(p.remarks, v.Target+" is left out: the room has put something else at "+obstacle+"; remove that in the room")
			continue
		}
		mounts = append(mounts, boundary.Mount{Source: v.Source, Target: v.Target, NoLinks: true})
	}
	p.mounts = append(mounts, p.mounts...)
	for _, m := range p.settings.Mounts {
		p.tools.TrustStores = append(p.tools.TrustStores, toolchain.TrustStores(m.Source)...)
	}
	return nil
}

// obstacle names what in the room's home would make a view's mount fail, or gives "". Nobody asked for the view, so it
// must not keep the room from starting.
func (r *Room) obstacle(v toolchain.View) string {
	rest, inHome := strings.CutPrefix(v.Target, r.Home+"/")
	source, err := os.Stat(v.Source)
	if !inHome || err != nil {
		return ""
	}
	path := ""
	for name := range strings.SplitSeq(rest, "/") {
		path = filepath.Join(path, name)
		info, err := os.Lstat(r.Path(state.HomeDir, path))
		if err != nil {
			break
		}
		if wantDir := path != rest || source.IsDir(); wantDir && !info.IsDir() || !wantDir && !info.Mode().IsRegular() {
			return "~/" + path
		}
	}
	return ""
}

// toolFiles gives the files, by their paths in the room, that set the toolchains up.
func (p *plan) toolFiles(bundle []byte) map[string]string {
	// Agents run commands in a login shell, and Debian's /etc/profile resets PATH.
	files := map[string]string{"/etc/profile.d/room.sh": "export PATH=" + text.Shell(cmp.Or(p.env["PATH"], p.path())) + "\n"}
	if p.boundary.Image != "" {
		files["/etc/profile.d/room.sh"] = `export PATH="${` + pathVar + `:-$PATH}"` + "\n"
	}
	if p.tools.Mise != "" {
		files["/etc/mise/config.toml"] = p.tools.Mise
	}
	for _, file := range toolchain.BrowserPolicies() {
		files[file] = toolchain.BrowserPolicy(bundle)
	}
	maps.DeleteFunc(files, func(target, _ string) bool { return p.isGiven(target) })
	return files
}

// javaCovers gives the mounts that put the room's roots over Java's.
func (p *plan) javaCovers(javaStore string) (covers []boundary.Mount) {
	for _, file := range p.tools.TrustStores {
		for _, target := range p.placesOf(file) {
			if p.isGiven(target) || !p.isLeftOut(file) {
				covers = append(covers, boundary.Mount{Source: javaStore, Target: target, Fixed: true})
			}
		}
	}
	return covers
}

// placesOf gives the paths at which the room sees a file of the host, whose own path has no link in it.
func (p *plan) placesOf(file string) (places []string) {
	if inSystem(file) {
		places = append(places, file)
	}
	for _, m := range p.mounts {
		if hostpath.Within(file, m.Source) {
			places = append(places, m.Target+file[len(m.Source):])
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { // another mount may lie over it
		top := topMount(p.mounts, place)
		return top.Source+place[len(top.Target):] != file
	})
}

// path is the room's PATH. The host's keeps its order for whatever is mounted; its other entries lead nowhere.
func (p *plan) path() string {
	if path := p.imageEnv["PATH"]; path != "" {
		return binInRoom + ":" + path
	}
	return binInRoom + ":" + cmp.Or(p.tools.Env["PATH"], "/usr/local/bin") + ":/usr/bin:/bin"
}

package room

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/wire"
)

// showInstall gives the room a read-only view of the command, and of its interpreter if it has one.
func (p *plan) showInstall(r *Room) error {
	place := r.Where()
	command := p.argv[0]
	if strings.Contains(command, "/") {
		command = place.Absolute(command)
	}
	if command == p.agent.Name && all.ImageHasAgent(p.boundaryConfig(r), command) || posix.Mac && p.boundary.Image != "" { // where this machine's would not run
		return nil
	}
	file, err := exec.LookPath(command)
	if err != nil && p.boundary.Image != "" { // which may have it
		return nil
	} else if err != nil {
		return &wire.Failure{Status: wire.StatusNotFound, Message: fmt.Sprintf("%s: command not found; install it, or put its folder on PATH", p.argv[0])}
	}
	// What is in the project is in the room already, and a link there must not choose what is mounted.
	inProject := func(file string) bool {
		return hostpath.Within(file, place.Project.Root) || hostpath.Within(hostpath.Real(filepath.Dir(file)), place.Project.Root)
	}
	if inProject(file) {
		return nil
	}
	p.argv = append([]string{p.agent.Name}, p.argv[1:]...)
	if err := p.show(place, p.agent.Name, file); err != nil {
		return err
	}
	if p.changeable(&Room{Room: state.Room{Place: place.Place}}, file) { // a room could have chosen its interpreter
		return nil
	}
	if name := envInterpreter(file); name != "" && p.boundary.Image == "" {
		if file, err := exec.LookPath(name); err == nil && !inProject(file) {
			return p.show(place, name, file)
		}
	}
	return nil
}

func (p *plan) show(place Place, name, found string) error {
	file, folders := hostpath.Real(found), p.changeableFolders(place)
	if link := hostpath.FirstLinkIn(folders, found); link != "" && !hostpath.WithinAny(file, folders) {
		return fmt.Errorf("%s is found through the link %s, which a room could have made; if you mean where it leads, put that first on PATH: %s", name, link, file)
	}
	if p.inWindows(place, file) {
		return fmt.Errorf("%s is Windows's, at %s, which a room may not reach; install it in this distribution, or if it is a Linux program, --mount its folder", name, file)
	}
	p.links[name] = file
	view := file
	for dir := filepath.Dir(file); dir != "/" && !hostpath.Within(place.Home, dir); dir = filepath.Dir(dir) {
		if slices.ContainsFunc(p.agent.Install, func(glob string) bool {
			return dir == place.Absolute(glob) || doublestar.MatchUnvalidated(glob, dir[1:])
		}) {
			view = dir
		}
	}
	if p.inWindows(place, view) { // the user has mounted only a part of it
		view = file
	}
	if hostpath.Within(view, place.Home) || (!inSystem(view) || p.boundary.Image != "") && !hostpath.Within(view, place.Project.Root) {
		p.mounts = append(p.mounts, boundary.Mount{Source: view, Target: view})
	}
	return nil
}

// envInterpreter gives NAME if the file starts with #!/usr/bin/env NAME.
func envInterpreter(file string) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	if words := strings.Fields(line); len(words) == 2 && words[0] == "#!/usr/bin/env" && !strings.Contains(words[1], "/") {
		return words[1]
	}
	return ""
}

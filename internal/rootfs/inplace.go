package rootfs

// Behind a boundary with Traits.InPlace a room has no mounts and no network of its own. It has each file at the host's path:
// its copy of the project and its home in the state folder, and whatever else it is shown where that lies.

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/launch"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/plan"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
)

// A Proxy is where a room with no network of its own reaches the gate, on the host's loopback. Other rooms have the zero value.
type Proxy struct {
	Port     uint16
	Password string // which keeps the host's other programs from using the gate
}

// PathInRoom returns the path at which a room behind a boundary with these traits has a path of the project.
func PathInRoom(room state.Room, traits boundary.Traits, path string) string {
	if traits.InPlace && hostpath.Within(path, room.Project.Root) {
		return room.Tree() + path[len(room.Project.Root):]
	}
	return path
}

// CommandInRoom returns a command with its program at the path at which the room has it.
func CommandInRoom(p plan.Plan, command []string) []string {
	program := PathInRoom(p.Room, p.Traits, command[0])
	if p.Traits.InPlace && program == boundary.Program {
		program, _ = launch.Self() // without it, no room starts
	}
	return append([]string{program}, command[1:]...)
}

// hostPathOf returns what stands for a path that the room would have if it had mounts, and reports whether the room can reach that.
func hostPathOf(p plan.Plan, path string) (string, bool) {
	isAtSource := func(m boundary.Mount) bool {
		return hostpath.Within(path, m.Target) && hostpath.Real(m.Target) == m.Source
	}
	switch {
	case hostpath.Within(path, ownDir):
		return startFile(p.Room, path), true
	case hostpath.Within(path, p.Room.Project.Root):
		return PathInRoom(p.Room, p.Traits, path), true
	case slices.ContainsFunc(p.Mounts, isAtSource):
		return path, true
	case hostpath.Within(path, p.Room.Home):
		return p.Room.Path(state.HomeDir, path[len(p.Room.Home):]), true
	}
	return path, boundary.InSystem(path) || !filepath.IsAbs(path)
}

// inPlace returns the variables that differ from those of a room with mounts and a network of its own, which are in usual.
func (e Environment) inPlace(usual map[string]string) map[string]string {
	p := e.Plan
	env := map[string]string{}
	for _, name := range slices.Concat(bundleVars, slices.Collect(maps.Keys(p.DefaultEnv))) {
		env[name], _ = hostPathOf(p, usual[name])
	}
	var dirs []string
	for _, dir := range filepath.SplitList(usual["PATH"]) {
		if dir, reachable := hostPathOf(p, dir); reachable { // some searches end at a program that is denied
			dirs = append(dirs, dir)
		}
	}
	env["PATH"] = WithDeveloperTools(strings.Join(dirs, ":"))
	env["HOME"] = p.Room.Path(state.HomeDir)
	env["GOENV"] = env["HOME"] + "/.config/go/env" // where @go puts its settings; Go on macOS looks elsewhere

	env["ROOM_SOCKS"] = fmt.Sprintf("room:%s@127.0.0.1:%d", e.Proxy.Password, e.Proxy.Port)
	direct := "" // localhost is the host's, and so behind the gate, unless the room serves there itself
	if len(p.Settings.Publish) > 0 {
		direct = "localhost,127.0.0.1,::1"
	}
	setProxy(env, "http://"+env["ROOM_SOCKS"], direct)
	env["NODE_USE_ENV_PROXY"] = "1"                  // Node's fetch then takes the proxy
	env["GODEBUG"] = "x509sslcertoverrideplatform=1" // Go from 1.27 then takes the bundle
	return env
}

// WithDeveloperTools puts Xcode's tools on a PATH before their shims in /usr/bin, which keep a cache where the room cannot write.
func WithDeveloperTools(path string) string {
	dirs := filepath.SplitList(path)
	if i := slices.Index(dirs, "/usr/bin"); i >= 0 && boundary.Developer() != "" {
		dirs = slices.Insert(dirs, i, boundary.Developer()+"/usr/bin")
	}
	return strings.Join(dirs, ":")
}

// linksFile lists, in the room's home, the links that stand for mounts there. A room that edits it can only lose links of its own.
const linksFile = ".room-links"

// linkHome makes a link in the room's home for each mount that would lie there.
func (l layout) linkHome() error {
	mounts := slices.DeleteFunc(slices.Clone(l.shown), func(m boundary.Mount) bool { return !hostpath.Below(m.Target, l.Room.Home) })
	slices.Reverse(mounts) // of two with the same target, the later is on top
	slices.SortStableFunc(mounts, func(a, b boundary.Mount) int { return strings.Compare(a.Target, b.Target) })
	home, err := safefs.Open(l.Room.Path(state.HomeDir))
	if err != nil {
		return err
	}
	defer home.Close()
	var made []boundary.Mount
	var list []byte
	for _, m := range mounts {
		if slices.ContainsFunc(made, func(outer boundary.Mount) bool { return standsFor(outer, m) }) {
			continue
		}
		name := m.Target[len(l.Room.Home)+1:]
		if makeLink(home, name, m.Source) {
			made = append(made, m)
			list = append(list, name+"\x00"...)
		} else if l.UserMounted(m.Target) && hostpath.Real(m.Target) != m.Source {
			return fmt.Errorf("cannot show %s at ~/%s, where the room or another mount has something else; choose another place with --mount SRC:DST", m.Source, name)
		}
	}
	if len(list) > 0 {
		_ = home.WriteFile(linksFile, list) // without the list the links stay, and lead to what is denied
	}
	return nil
}

// standsFor reports whether the link that was made for outer leaves no need for one for m.
func standsFor(outer, m boundary.Mount) bool {
	return m.Target == outer.Target ||
		hostpath.Within(m.Target, outer.Target) && hostpath.Real(outer.Source+m.Target[len(outer.Target):]) == m.Source
}

// makeLink reports whether it has made a link. That replaces an older link or a container's empty mount point, and nothing else.
func makeLink(home *safefs.Dir, name, target string) bool {
	_ = home.RemoveDir(name)
	if info, _ := home.Stat(name); info.Mode&fs.ModeSymlink != 0 || info.Mode.IsRegular() && info.Size == 0 {
		_ = home.Remove(name) // if it stays, the link fails
	}
	return home.MkdirAll(filepath.Dir(name)) == nil && home.Symlink(target, name) == nil
}

// unlinkHome removes the links that linkHome made for the last run, whichever boundary this run has.
func unlinkHome(home *safefs.Dir) {
	if !posix.Mac {
		return
	}
	list, _ := home.ReadFile(linksFile, 1<<20) // there need be none
	for name := range strings.SplitSeq(string(list), "\x00") {
		if _, err := home.Readlink(name); err == nil {
			_ = home.Remove(name)
		}
	}
	_ = home.Remove(linksFile)
}

package seatbelt

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/posix"
)

//go:embed base.sb
var base string

type access int

const (
	denied access = iota
	system        // read, without its sockets
	shown
	writable
)

// A layout is what a room may do where. The deepest path that holds a file decides.
type layout struct {
	access map[string]access // by real paths
	way    map[string]bool   // the folders and links that lead to those
	proxy  uint16
	served []uint16
}

// pathHelper is denied, because the system's profiles run it, and it would put the system's folders first on a login shell's
// PATH.
const pathHelper = "/usr/libexec/path_helper"

// lay works out what a room may do where. Besides its mounts, it gets this program and a scratch folder.
func lay(request boundary.Request, program, scratch string) layout {
	l := layout{access: map[string]access{}, way: map[string]bool{}, proxy: request.InPlace.Proxy, served: request.InPlace.Served}
	for _, path := range boundary.System() {
		l.set(path, system)
	}
	for _, path := range request.InPlace.Readable {
		if resolved, _ := posix.RealPath(path); resolved == path {
			l.access[path] = system
		}
		l.openWay(path, 0)
	}
	for _, path := range append([]string{pathHelper, request.Dir}, request.InPlace.Denied...) {
		l.set(path, denied)
	}
	l.set(program, system)
	for _, m := range append(slices.Clip(request.Mounts), boundary.Mount{Source: scratch, Target: scratch, Writable: true}) {
		l.set(m.Source, map[bool]access{false: shown, true: writable}[m.Writable])
		l.openWay(m.Target, 0)
	}
	return l
}

func (l layout) set(path string, a access) {
	if resolved, err := posix.RealPath(path); err == nil {
		l.access[resolved] = a
	} else if a == denied { // The path may be made later.
		l.access[path] = a
	}
	if a != denied {
		l.openWay(path, 0)
	}
}

// openWay notes all that the kernel, or a program's realpath, looks at on the way to a path.
func (l layout) openWay(path string, depth int) {
	const maxLinks = 32
	for ; path != "/" && depth < maxLinks; path = filepath.Dir(path) {
		parent, err := posix.RealPath(filepath.Dir(path))
		step := filepath.Join(parent, filepath.Base(path))
		if err != nil || l.way[step] {
			continue
		}
		l.way[step] = true
		if target, err := os.Readlink(step); err == nil && filepath.IsAbs(target) {
			l.openWay(filepath.Clean(target), depth+1)
		} else if err == nil {
			l.openWay(filepath.Join(parent, target), depth+1)
		}
	}
}

// at gives the access to a path.
func (l layout) at(path string) access {
	for ; ; path = filepath.Dir(path) {
		if a, set := l.access[path]; set || path == "/" {
			return a
		}
	}
}

// pinned lists what the room could otherwise rename, or replace with a link, and so move out from under its rule.
func (l layout) pinned() []string {
	pins := map[string]bool{}
	for path := range l.access {
		for ; path != "/"; path = filepath.Dir(path) {
			if l.at(path) == writable {
				pins[path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(pins))
}

// arguments returns the arguments of sandbox-exec. The profile's text holds no path: each is a parameter, so that none is
// read as code.
func (l layout) arguments() (args []string) {
	var profile strings.Builder
	names := map[string]string{}
	param := func(path string) string {
		if names[path] == "" {
			names[path] = fmt.Sprint("P", len(names))
			args = append(args, "-D", names[path]+"="+path)
		}
		return `(param "` + names[path] + `")`
	}
	// A later rule wins, but only over one that names the same operation. So all paths name the same, parents first.
	for _, path := range slices.Sorted(maps.Keys(l.access)) {
		rule := func(least access, format string) {
			fmt.Fprintf(&profile, format+"\n", map[bool]string{true: "allow", false: "deny"}[l.access[path] >= least], param(path))
		}
		rule(system, "(%s file-read* file-clone process-exec (subpath %s))")
		rule(shown, "(%s network-outbound (remote unix-socket (subpath %s)))")
		rule(writable, "(%s file-write* file-link (subpath %s))")
		rule(writable, "(%s network-bind network-inbound (local unix-socket (subpath %s)))")
	}
	profile.WriteString("(deny file-clone (vnode-type DIRECTORY))\n") // Cloning a folder would take along what is denied in it.
	for _, path := range slices.Sorted(maps.Keys(l.way)) {
		if l.at(path) == denied {
			fmt.Fprintf(&profile, "(allow file-read-metadata (literal %s))\n", param(path))
		}
	}
	for _, path := range l.pinned() {
		fmt.Fprintf(&profile, "(deny file-write-unlink (literal %s))\n", param(path))
	}
	for _, port := range append([]uint16{l.proxy}, l.served...) {
		if port != 0 {
			fmt.Fprintf(&profile, "(allow network-outbound (remote tcp \"localhost:%d\"))\n", port)
		}
	}
	for _, port := range l.served {
		fmt.Fprintf(&profile, "(allow network-bind network-inbound (local tcp \"localhost:%d\"))\n", port)
	}
	return append(args, "-p", base+profile.String())
}

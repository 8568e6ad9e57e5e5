package room

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
)

const (
	hostname        = "room"
	javaStoreInRoom = ownInRoom + "/cacerts"
	pathVar         = "ROOM_PATH" // for a login shell in an image, whose PATH is not known when the files are written
)

// furnish writes the files that a room has in place of the host's, and returns their mounts.
func (r *Room) furnish(p *plan, roots roots) ([]boundary.Mount, error) {
	const overflowID = 65534 // how every other owner appears in a user namespace
	user := p.userName()
	uid, gid := p.ids()
	texts := map[string]string{
		"/etc/passwd":        fmt.Sprintf("%s:x:%d:%d::%s:%s\nnobody:x:%d:%[6]d::/:/bin/false\n", user, uid, gid, r.Home, p.shell(), overflowID),
		"/etc/group":         fmt.Sprintf("%s:x:%d:\nnogroup:x:%d:\n", user, gid, overflowID),
		"/etc/hosts":         "127.0.0.1 localhost " + hostname + "\n::1 localhost\n",
		"/etc/resolv.conf":   "nameserver " + gate.Address.String() + "\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	}
	if p.traits().Root { // whose packages add users
		maps.DeleteFunc(texts, func(name, _ string) bool {
			return slices.Contains([]string{"/etc/passwd", "/etc/group", "/etc/nsswitch.conf"}, name)
		})
	}
	maps.Copy(texts, p.toolFiles(roots.bundle))
	files := map[string][]byte{bundleInRoom: roots.bundle}
	if !p.traits().InPlace { // where nothing can take the place of a file of the host's
		for target, text := range texts {
			files[target] = []byte(text)
		}
		if roots.javaStore != nil {
			files[javaStoreInRoom] = roots.javaStore
		}
	}
	source := func(target string) string { return r.Path(state.StartDir, filepath.Base(target)) }
	partials, frames := r.showPartials(p)
	frames[binInRoom] = frame{}
	for name, file := range p.links {
		frames[binInRoom][name] = peg{target: file}
	}
	if err := inDir(r.Folder, func(dir *safefs.Dir) error { return refill(dir, files, frames) }); err != nil {
		return nil, err
	}
	mounts := []boundary.Mount{{Source: source(binInRoom), Target: binInRoom, Fixed: true}}
	for target := range files {
		mounts = append(mounts, boundary.Mount{Source: source(target), Target: target, Fixed: true})
	}
	if p.traits().InPlace {
		_, err := r.coverStore(p, source("empty")) // for its refusal: all of the state is denied
		return mounts, cmp.Or(err, r.linkHome(p), r.listGrants(p))
	}
	// For programs that ignore the variables, or are started without them.
	if p.traits().Copies || posix.Mac {
		mounts = append(mounts, boundary.Mount{Source: source(bundleInRoom), Target: boundary.ImageBundle})
	} else if system := gate.SystemBundle(); system != "" {
		mounts = append(mounts, boundary.Mount{Source: source(bundleInRoom), Target: hostpath.Real(system), Fixed: true})
	}
	covers, err := r.coverStore(p, source("empty"))
	return slices.Concat(mounts, partials, p.javaCovers(source(javaStoreInRoom)), covers), cmp.Or(err, r.listGrants(p))
}

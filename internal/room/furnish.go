package room

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
)

const (
	hostname        = "room"
	javaStoreInRoom = ownInRoom + "/cacerts"
	pathVar         = "ROOM_PATH" // for a login shell in an image, whose PATH is not known when the files are written
	blankInRoom     = ownInRoom + "/blank"
)

// furnish writes the files that a room has in place of the host's, and returns their mounts.
func (r *Room) furnish(p *plan, roots roots) ([]boundary.Mount, error) {
	const overflowID = 65534 // how every other owner appears in a user namespace
	user := p.userName()
	uid, gid := p.ids()
	texts := map[string]string{
		"/etc/passwd":        fmt.Sprintf("%s:x:%d:%d::%s:%s\nnobody:x:%d:%[6]d::/:/bin/false\n", user, uid, gid, r.home, p.shell(), overflowID),
		"/etc/group":         fmt.Sprintf("%s:x:%d:\nnogroup:x:%d:\n", user, gid, overflowID),
		"/etc/hosts":         "127.0.0.1 localhost " + hostname + "\n::1 localhost\n",
		"/etc/resolv.conf":   "nameserver " + gate.Address.String() + "\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	}
	if p.isRoot() { // whose packages add users
		maps.DeleteFunc(texts, func(name, _ string) bool {
			return slices.Contains([]string{"/etc/passwd", "/etc/group", "/etc/nsswitch.conf"}, name)
		})
	}
	maps.Copy(texts, p.toolFiles(roots.bundle))
	files := map[string][]byte{bundleInRoom: roots.bundle}
	if !p.walls.inPlace() { // where nothing can take the place of a file of the host's
		for target, text := range texts {
			files[target] = []byte(text)
		}
		if roots.javaStore != nil {
			files[javaStoreInRoom] = roots.javaStore
		}
	}
	if err := inDir(r.dir, func(dir *safefs.Dir) error { return refill(dir, files) }); err != nil {
		return nil, err
	}
	source := func(target string) string { return filepath.Join(r.dir, startDir, filepath.Base(target)) }
	if err := os.Mkdir(source(binInRoom), 0o755); err != nil {
		return nil, err
	}
	mounts := []boundary.Mount{{Source: source(binInRoom), Target: binInRoom, Fixed: true}}
	for name, file := range p.links {
		if err := os.Symlink(file, filepath.Join(source(binInRoom), name)); err != nil {
			return nil, err
		}
	}
	for target := range files {
		mounts = append(mounts, boundary.Mount{Source: source(target), Target: target, Fixed: true})
	}
	if p.walls.inPlace() {
		_, err := r.coverStore(p, source("empty")) // for its refusal: all of the state is denied
		return mounts, cmp.Or(err, r.linkHome(p), r.listGrants(p))
	}
	// For programs that ignore the variables, or are started without them.
	if OnCopies(p.walls.Boundary) || posix.Mac {
		mounts = append(mounts, boundary.Mount{Source: source(bundleInRoom), Target: boundary.ImageBundle})
	} else if system := gate.SystemBundle(); system != "" {
		mounts = append(mounts, boundary.Mount{Source: source(bundleInRoom), Target: realPath(system), Fixed: true})
	}
	blanks, errBlanks := r.blankSettings(p, source(blankInRoom))
	covers, err := r.coverStore(p, source("empty"))
	return slices.Concat(mounts, blanks, p.javaCovers(source(javaStoreInRoom)), covers), cmp.Or(errBlanks, err, r.listGrants(p))
}

// refill leaves the start folder with these files, each under the last part of its path, and nothing else. Most are the
// same at every start, and reading or rewriting one is much quicker than making it again.
func refill(room *safefs.Dir, files map[string][]byte) error {
	if info, err := room.Stat(startDir); err != nil || !info.Mode.IsDir() {
		if err := cmp.Or(room.RemoveAll(startDir), room.Mkdir(startDir, 0o755)); err != nil {
			return err
		}
	}
	dir, err := room.Sub(startDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	wanted := map[string][]byte{}
	for path, data := range files {
		wanted[filepath.Base(path)] = data
	}
	names, err := dir.Names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if data, ok := wanted[name]; ok && (holds(dir, name, data) || dir.Overwrite(name, data)) {
			delete(wanted, name)
		} else if err := dir.RemoveAll(name); err != nil {
			return err
		}
	}
	for name, data := range wanted {
		if err := dir.WriteFile(name, data); err != nil {
			return err
		}
	}
	return nil
}

func holds(dir *safefs.Dir, name string, data []byte) bool {
	const small = 4 << 10 // the large ones have the run's own CA in them
	if len(data) > small {
		return false
	}
	old, err := dir.ReadFile(name, small)
	return err == nil && bytes.Equal(old, data)
}

//go:build !asmac

package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/confine"
	"github.com/agent-room/room/internal/overlay"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/wire"
)

// A mover makes the folders of an overlay movable just before the workload renames them.
type mover struct {
	root   *safefs.Dir
	device uint64
	mu     sync.Mutex // one folder at a time
}

// serveOverlay sees to it that every rename works in the overlay that the command is given, and that the room's end does not wait for it.
func serveOverlay(o wire.Overlay, thread *confine.Thread) error {
	top := o.Path[0]
	overlay.ReleaseInBackground(top)
	root, err := safefs.Open(top)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Stat(top, &st); err != nil {
		return err
	}
	renames, err := thread.HoldRenames()
	switch {
	case err == nil:
		go (&mover{root: root, device: st.Dev}).serve(renames)
	case o.Dispensable:
		return &wire.Failure{Status: wire.StatusFailed, Message: fmt.Sprint("its folders could not be renamed: ", err), NoOverlay: true}
	}
	return nil
}

func (m *mover) serve(renames *confine.Renames) {
	for {
		call, err := renames.Next()
		if err != nil {
			return
		}
		var folders []string
		if m.isFolder(call.From) && m.isFolder(parentOf(call.To)+"/.") {
			folders = append(folders, call.From)
		}
		if call.Exchange && m.isFolder(call.To) {
			folders = append(folders, call.To)
		}
		if folders == nil {
			call.Continue()
			continue
		}
		go func() { // a signal can interrupt a call that nobody has taken, so the next must not wait for this
			defer call.Continue()
			for _, folder := range folders {
				m.makeMovable(folder)
			}
		}()
	}
}

// parentOf leaves ".." in a path, whose meaning depends on links.
func parentOf(path string) string {
	dir, _ := filepath.Split(strings.TrimRight(path, "/"))
	return dir
}

// isFolder reports whether path is a folder of the overlay.
func (m *mover) isFolder(path string) bool {
	var st unix.Stat_t
	return unix.Lstat(strings.TrimRight(path, "/"), &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Dev == m.device
}

// makeMovable reports nothing. If it fails, the caller's rename does, with an EXDEV that many programs can work around.
func (m *mover) makeMovable(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if name, ok := m.locate(path); ok {
		_ = overlay.MakeMovable(m.root, name)
	}
}

// locate gives a folder's name below the overlay's top, which a sandbox inside the room may have mounted anywhere.
func (m *mover) locate(path string) (name string, ok bool) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	defer unix.Close(fd)
	want, err := safefs.StatOpen(fd)
	if err != nil {
		return "", false
	}
	full, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return "", false
	}
	parts := strings.Split(full, "/")[1:]
	for i := range slices.Backward(parts) {
		name = strings.Join(parts[i:], "/")
		if info, err := m.root.Stat(name); err == nil && info.Mode.IsDir() && info.Inode == want.Inode {
			return name, true
		}
	}
	return "", false
}

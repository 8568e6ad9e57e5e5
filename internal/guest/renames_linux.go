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
	"github.com/agent-room/room/internal/hostpath"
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

// serveOverlay makes every rename work in the project's overlay, and keeps the room's end from waiting for the overlay's
// disk.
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
		go func() { // A signal can interrupt a call that Next has not taken, so the loop must not wait for this.
			defer call.Continue()
			for _, folder := range folders {
				m.makeMovable(call.Caller, folder)
			}
		}()
	}
}

// parentOf is filepath.Dir without the cleaning, because the meaning of ".." depends on links.
func parentOf(path string) string {
	dir, _ := filepath.Split(strings.TrimRight(path, "/"))
	return dir
}

// isFolder reports whether path is a folder of the overlay.
func (m *mover) isFolder(path string) bool {
	var st unix.Stat_t
	return unix.Lstat(strings.TrimRight(path, "/"), &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Dev == m.device
}

// makeMovable rebuilds a folder so that the overlay can rename it. If that fails, the caller's rename fails with EXDEV,
// which many programs work around.
func (m *mover) makeMovable(caller, path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	full, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil || isReadOnly(fd) || holdsMount(caller, full) {
		return
	}
	if name, ok := m.locate(fd, full); ok {
		_ = overlay.MakeMovable(m.root, name)
	}
}

func isReadOnly(fd int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(fd, &st) != nil || st.Flags&unix.ST_RDONLY != 0
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// holdsMount reports whether a process may have something mounted at or below a folder. Rebuilding that folder would remove
// the mount, on which a sandbox inside the room may depend.
func holdsMount(process, folder string) bool {
	root, errRoot := os.Readlink(process + "/root")
	table, errTable := os.ReadFile(process + "/mountinfo")
	if errRoot != nil || errTable != nil {
		return true
	}
	for line := range strings.Lines(string(table)) {
		const pointField = 4
		fields := strings.Split(line, " ")
		if len(fields) > pointField && hostpath.Within(filepath.Join(root, mountEscapes.Replace(fields[pointField])), folder) {
			return true
		}
	}
	return false
}

// locate gives an open folder's name below the overlay's top, which a sandbox inside the room may have mounted anywhere.
func (m *mover) locate(fd int, path string) (name string, ok bool) {
	want, err := safefs.StatOpen(fd)
	if err != nil {
		return "", false
	}
	parts := strings.Split(path, "/")[1:]
	for i := range slices.Backward(parts) {
		name = strings.Join(parts[i:], "/")
		if info, err := m.root.Stat(name); err == nil && info.Mode.IsDir() && info.Inode == want.Inode {
			return name, true
		}
	}
	return "", false
}

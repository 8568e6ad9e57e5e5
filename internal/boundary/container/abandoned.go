package container

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/statefile"
)

// ownerFile names the engine of a container. The reaper writes it once it has locked the container's folder, so an unlocked
// folder that has it means that the reaper was killed.
const ownerFile = "room-kept"

type owner struct{ Engine, Runtime string }

// removalTime bounds one removal, since the room's next command waits for it.
const removalTime = 20 * time.Second

// removeAbandoned removes the containers of reapers that were killed. A failure does not stop the caller.
func removeAbandoned(request boundary.Request) {
	entries, _ := os.ReadDir(request.Dir) // The folder need not exist.
	for _, entry := range entries {
		dir := filepath.Join(request.Dir, entry.Name())
		var o owner
		if data, err := os.ReadFile(filepath.Join(dir, ownerFile)); err != nil || json.Unmarshal(data, &o) != nil {
			continue
		}
		held, err := statefile.TryLockDir(dir)
		if err != nil {
			continue
		}
		// The engine is looked for anew, since a room may by now be able to write where it was.
		var asked boundary.Request
		asked.Host = request.Host
		asked.Selection = boundary.Selection{Engine: o.Engine, Runtime: o.Runtime, Image: "any"}
		if d, err := findEngine(asked); err != nil {
			_ = os.RemoveAll(dir)
		} else if d.remove(asked, entry.Name()) {
			_ = os.RemoveAll(dir)
		}
		held.Close()
	}
}

// remove removes a container by its name, and reports whether the engine could be asked. On a full disk it cannot.
func (d *driver) remove(request boundary.Request, name string) bool {
	b, err := d.newBuilder(request)
	if err != nil {
		return false
	}
	defer os.RemoveAll(b.dir)
	ctx, cancel := context.WithTimeout(context.Background(), removalTime)
	defer cancel()
	b.remove[slices.Index(b.remove, b.name)] = name
	_, _, _ = d.ask(ctx, b, b.remove...) // The container may not exist yet, or any more.
	endMonitor(name)
	return true
}

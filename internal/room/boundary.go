package room

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace/snapshot"
)

// traits are those of the run's boundary.
func (p *plan) traits() boundary.Traits { return all.Traits(p.boundary.Boundary) }

// boundaryConfig is all that the run's boundary is told before the room is locked.
func (p *plan) boundaryConfig(r *Room) boundary.Config {
	config := boundary.Config{Options: p.boundary, Host: r.boundaryHost(), KnownMounts: r.placeSpec(p.boundary.Boundary, r.spec(p.mounts...)).Mounts}
	config.Pulling = r.host.Events.Pulling
	config.Changeable = append(config.Changeable, p.writable...)
	if p.policy.Stack != policy.Stranger {
		config.Lasting = snapshot.Machine(r.Folder)
	}
	return config
}

// boundaryHost says where a boundary may keep files for this room, and what the room can write.
func (r *Room) boundaryHost() boundary.Host {
	return boundary.Host{
		StateDir:   r.State,
		RoomDir:    r.Folder,
		Dir:        r.Path(state.EngineDir),
		Images:     r.Where().images().Dir,
		Changeable: append([]string{r.Project.Root, r.Path(state.HomeDir)}, r.record.Writable...),
		Progress:   r.host.Events.Progress,
		Warn:       r.host.Events.Warn,
	}
}

// cleanUp has the boundaries deal with what killed runs have left.
func (r *Room) cleanUp(ctx context.Context, leftovers boundary.Leftovers) error {
	return all.Cleanup(ctx, boundary.Config{Options: boundary.Options{Disk: r.askedDisk}, Host: r.boundaryHost()}, leftovers)
}

// recoverWork fetches any work that a killed run has left outside the room's folder. It comes before all that reads or changes
// the room's files. It fails only if the disk is too full to note that those may change from now on.
func (r *Room) recoverWork(ctx context.Context, l *state.Lock) error {
	if r.triedRecovery || l.Running() {
		return nil
	}
	r.unrecovered = r.cleanUp(ctx, boundary.Recover)
	if errors.Is(r.unrecovered, syscall.ENOSPC) || errors.Is(r.unrecovered, syscall.EDQUOT) {
		return r.unrecovered
	}
	r.triedRecovery = true
	if r.unrecovered != nil {
		r.host.Events.warn(r.unrecovered.Error())
	}
	return nil
}

// Images is the user's store of known images.
func (h Host) Images() (image.Store, error) {
	p, err := h.User()
	return p.images(), err
}

func (p Place) images() image.Store { return image.Locate(p.State) }

func (r *Room) hasDisk() bool {
	_, err := os.Stat(filepath.Join(snapshot.Machine(r.Folder), boundary.LastingDisk))
	return err == nil
}

// shell is the room's login shell. An image may have no other.
func (p *plan) shell() string {
	if p.boundary.Image != "" {
		return "/bin/sh"
	}
	return shell()
}

// shellCommand is what a run with no command runs.
func (p *plan) shellCommand() []string {
	if p.boundary.Image != "" {
		return []string{"/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}
	}
	return []string{shell()}
}

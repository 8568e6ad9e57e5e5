package room

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

const (
	leastDisk   = 64 << 20
	largestDisk = 4 << 40
)

// Images is the user's store of known images.
func Images() (image.Store, error) {
	p, err := locateUser()
	return p.images(), err
}

func (p Place) images() image.Store { return image.Locate(p.State) }

// readMachine comes after readWalls.
func (p *plan) readMachine(r *Room, o Options) error {
	if p.machine.Images, p.machine.Progress, p.machine.Warn = r.Where().images().Dir, r.Progress, r.Warn; o.Disk != "" {
		var err error
		if p.machine.Disk, err = parseDisk(o.Disk); err != nil {
			return err
		}
		r.askedDisk = p.machine.Disk
	}
	if p.machine.VMM = o.VMM; o.Desktop {
		p.machine.Desktop = r.desktopSocket()
	}
	asked := p.machine
	if all.Traits(o.Boundary).Cluster {
		asked.Disk = 0
	}
	if err := (boundary.Spec{Machine: asked}).CheckNoMachine(o.Boundary); !all.Traits(o.Boundary).Copies || err != nil && !all.Traits(o.Boundary).Machine {
		return err
	}
	switch {
	case cmp.Or(mode.Name(o.Workspace), p.fixedMode).Traits().InPlace:
		return fmt.Errorf("the %s boundary works on copies, so edits cannot land in the project; use a room with --workspace copy, or another --boundary", o.Boundary)
	case all.Traits(o.Boundary).Root && o.Nested != nil && !*o.Nested:
		return errors.New("in the vm boundary the command is root, so nothing keeps it from making sandboxes; drop --nested=false, or use --boundary microvm")
	}
	if p.sync.OnlyReachable = true; all.Traits(o.Boundary).Root {
		if p.options.Nested = new(true); p.policy.Stack != policy.Stranger {
			p.machine.Lasting = workspace.Machine(r.Folder)
		}
	}
	return nil
}

// desktopSocket is in a folder of its own. It is the same on each run, unless the state's path is too long for a socket.
func (r *Room) desktopSocket() string {
	const longest = 107
	if path := fmt.Sprintf("%s/desktop-%.6x/vnc", r.State, sha256.Sum256([]byte(r.Folder))); len(path) <= longest {
		return path
	}
	return "/tmp/room-desktop-" + rand.Text() + "/vnc"
}

func parseDisk(text string) (int64, error) {
	if size := parseSize(text); size >= leastDisk && size <= largestDisk {
		return size, nil
	}
	return 0, fmt.Errorf("bad --disk %.80q: write a size from 64M to 4T, as in 50G", text)
}

// imageHas reports whether the machine's image was built with an agent.
func (p *plan) imageHas(agent string) bool {
	return p.traits().Machine && machineHasAgent(boundary.Spec{Image: p.walls.Image, Machine: p.machine}, agent)
}

// catchUp has a running machine or pod send its files back. If it cannot, they are as of its last sync.
func (r *Room) catchUp(ctx context.Context) {
	if r.load() != nil || !all.Traits(r.record.Boundary).Copies {
		return
	}
	if conn, _, err := r.call(ctx, request{Sync: true}); err == nil {
		if err := awaitSync(ctx, conn); err != nil && !errors.Is(err, errEnding) && r.Warn != nil {
			r.Warn(err.Error())
		}
	}
}

// awaitSync reads the second reply to a request for a sync, and closes the connection.
func awaitSync(ctx context.Context, conn *net.UnixConn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	a, err := wire.Receive[reply](conn, wire.FromHost)
	if err != nil {
		return errEnding
	} else if a.Refusal != "" {
		return errors.New(a.Refusal)
	}
	return nil
}

// finish brings back what a machine has not yet sent, and ends the room. It gives the error that the run ends with.
func (e *Ended) finish(instance *boundary.Instance, err error) error {
	var missing error
	if instance.Finish != nil {
		ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
		defer cancel()
		missing, e.Remarks = instance.Finish(ctx), instance.Remarks()
	}
	if instance.MemoryKills != nil {
		e.MemoryKills = instance.MemoryKills()
	}
	switch cause := instance.Stop(); {
	case !errors.Is(err, errGuestGone):
		err = cmp.Or(err, missing)
	case e.MemoryKills > 0:
		err = errors.New("the room was killed at its --memory limit; its files are kept, so run it again with more")
	default:
		err = cmp.Or(cause, err)
	}
	if errors.Is(missing, boundary.ErrKept) && !errors.Is(err, boundary.ErrKept) { // or --rm would remove the only copy
		return fmt.Errorf("%w; %w", err, missing)
	}
	return err
}

func (r *Room) hasDisk() bool {
	_, err := os.Stat(filepath.Join(workspace.Machine(r.Folder), boundary.LastingDisk))
	return err == nil
}

// Console gives the end of what a machine printed, if the error is its fault.
func Console(err error) []string {
	fault, _ := errors.AsType[boundary.Fault](err)
	return fault.Console
}

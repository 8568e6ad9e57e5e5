package room

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

const (
	leastDisk   = 64 << 20
	largestDisk = 4 << 40
)

// Images is the user's store of known images.
func (h Host) Images() (image.Store, error) {
	p, err := h.User()
	return p.images(), err
}

func (p Place) images() image.Store { return image.Locate(p.State) }

// readMachine comes after readWalls.
func (p *plan) readMachine(r *Room, o Options) error {
	if p.machine.Images, p.machine.Progress, p.machine.Warn = r.Where().images().Dir, r.host.Events.Progress, r.host.Events.Warn; o.Disk != "" {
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

func (r *Room) hasDisk() bool {
	_, err := os.Stat(filepath.Join(workspace.Machine(r.Folder), boundary.LastingDisk))
	return err == nil
}

// Console gives the end of what a machine printed, if the error is its fault.
func Console(err error) []string {
	fault, _ := errors.AsType[boundary.Fault](err)
	return fault.Console
}

package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/devcontainer"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

// traits are those of the run's boundary.
func (p *plan) traits() boundary.Traits { return all.Traits(p.boundary.Boundary) }

// readBoundary gathers the boundary's options, and has the boundary refuse those that it does not take.
func (p *plan) readBoundary(r *Room, o Options) (err error) {
	modeName := cmp.Or(mode.Name(o.Workspace), p.fixedMode)
	if all.Traits(o.Boundary).Root && o.Nested == nil {
		p.options.Nested = new(true)
	}
	asked := boundary.Options{
		Selection:        boundary.Selection{Boundary: o.Boundary, Image: o.Image, Engine: o.Engine, Runtime: o.Runtime, VMM: o.VMM},
		Nested:           p.options.nests(modeName),
		Desktop:          o.Desktop,
		Namespace:        o.Namespace,
		CarrierImage:     o.CarrierImage,
		ImageFromProject: p.projectsImage || o.Image == fromDevcontainer,
		EditsProject:     modeName.Traits().InPlace,
	}
	if o.Image == fromDevcontainer {
		if asked.Image, err = r.Where().devcontainerImage(); err != nil {
			return err
		}
	}
	if o.Disk != "" {
		if asked.Disk, err = parseDisk(o.Disk); err != nil {
			return err
		}
	}
	if p.boundary, err = all.Configure(asked); err != nil {
		return err
	}
	r.askedDisk = asked.Disk
	p.sync.OnlyReachable = p.traits().Copies
	if len(p.argv) == 0 {
		p.argv = p.shellCommand()
	}
	return nil
}

// boundaryConfig is all that the run's boundary is told before the room is locked.
func (p *plan) boundaryConfig(r *Room) boundary.Config {
	config := boundary.Config{Options: p.boundary, Host: r.boundaryHost(), KnownMounts: r.placeSpec(p.boundary.Boundary, r.spec(p.mounts...)).Mounts}
	config.Limits = p.limits
	config.Timeout = p.timeout
	config.Pulling = r.host.Events.Pulling
	config.Changeable = append(config.Changeable, p.writable...)
	if p.policy.Stack != policy.Stranger {
		config.Lasting = workspace.Machine(r.Folder)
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
	_, err := os.Stat(filepath.Join(workspace.Machine(r.Folder), boundary.LastingDisk))
	return err == nil
}

func parseDisk(text string) (int64, error) {
	const least, largest = 64 << 20, 4 << 40
	if size := parseSize(text); size >= least && size <= largest {
		return size, nil
	}
	return 0, fmt.Errorf("bad --disk %.80q: write a size from 64M to 4T, as in 50G", text)
}

// fromDevcontainer, as an image, stands for the one that the project names. That has the host pull from wherever the
// project says, so it takes a flag: a file's setting would hold for whatever devcontainer.json says next.
const fromDevcontainer = "devcontainer"

func (p Place) devcontainerImage() (string, error) {
	files := devcontainer.Find(p.Project.Root)
	if len(files) == 0 {
		return "", fmt.Errorf("--image %s: the project has no devcontainer.json; name the image itself", fromDevcontainer)
	}
	if link := hostpath.FirstLinkIn([]string{p.Project.Root}, files[0]); link != "" {
		return "", fmt.Errorf("%s is a link, and room follows none in a project; name the image itself", link)
	}
	c, err := devcontainer.Load(files[0])
	switch {
	case err != nil:
		return "", fmt.Errorf("%w; mend it, or name the image itself", err)
	case c.Image.Value == "":
		return "", fmt.Errorf("%s names no image, and room takes nothing else from it; build one with podman build, and give its name to --image", files[0])
	}
	if err := boundary.CheckImage(c.Image.Value); err != nil {
		return "", fmt.Errorf("%s: line %d: %w", files[0], c.Image.Line, err)
	}
	return c.Image.Value, nil
}

func checkImageSetting(name string) error {
	if name == fromDevcontainer {
		return errors.New("that would let a project's devcontainer.json choose what this machine pulls, unseen; name the image itself, or give --image devcontainer on each run")
	}
	return boundary.CheckImage(name)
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

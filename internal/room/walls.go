package room

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/devcontainer"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/state"
)

// Walls are what a run had around it.
type Walls struct {
	Boundary string `json:"boundary,omitempty"`
	Image    string `json:"image,omitempty"`
	Engine   string `json:"engine,omitempty"`
	Runtime  string `json:"runtime,omitempty"`
	VMM      string `json:"vmm,omitempty"`
}

// traits are those of the run's boundary.
func (p *plan) traits() boundary.Traits { return all.Traits(p.walls.Boundary) }

func (p *plan) readWalls(r *Room, o Options) (err error) {
	if o.Image == fromDevcontainer {
		if o.Image, err = r.Where().devcontainerImage(); err != nil {
			return err
		}
	}
	p.walls = Walls{Boundary: o.Boundary, Image: o.Image, Engine: o.Engine, Runtime: o.Runtime, VMM: o.VMM}
	p.boundary = all.Get(p.walls.Boundary)
	if all.Traits(o.Boundary).Machine {
		p.walls.Image = cmp.Or(o.Image, image.Usual(o.Desktop))
	}
	if len(p.argv) == 0 {
		p.argv = p.shellCommand()
	}
	return all.Check(p.walls.Boundary)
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

// around completes a Spec of the room's.
func (w Walls) around(r *Room, spec boundary.Spec) boundary.Spec {
	spec.Image, spec.Engine, spec.Runtime, spec.Dir = w.Image, w.Engine, w.Runtime, r.Path(state.EngineDir)
	spec.Cache, spec.Changeable = r.State, append([]string{r.Project.Root}, r.record.Writable...)
	for _, m := range spec.Mounts {
		if m.Writable {
			spec.Changeable = append(spec.Changeable, m.Source)
		}
	}
	if w.inPlace() {
		return r.inPlace(spec)
	}
	return spec
}

// shell is the room's login shell. An image may have no other.
func (p *plan) shell() string {
	if p.walls.Image != "" {
		return "/bin/sh"
	}
	return shell()
}

// shellCommand is what a run with no command runs.
func (p *plan) shellCommand() []string {
	if p.walls.Image != "" {
		return []string{"/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}
	}
	return []string{shell()}
}

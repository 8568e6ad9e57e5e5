package settings

import (
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/devcontainer"
	"github.com/agent-room/room/internal/hostpath"
)

// devcontainerImage, as a value of --image, stands for the image that the project's devcontainer.json names. The host then
// pulls from wherever the project says. So only a flag takes it: in a file it would hold for whatever the project says next.
const devcontainerImage = "devcontainer"

func parseImage(r raw) (string, error) {
	if r.Origin != FromFlag && r.Text == devcontainerImage {
		return r.Text, errors.New("that would let a project's devcontainer.json choose what this machine pulls, unseen; name the image itself, or give --image devcontainer on each run")
	}
	return checkedInFiles(boundary.CheckImage)(r)
}

// projectChoseImage reports whether the image comes from the project, by room.toml or by devcontainer.json.
func projectChoseImage(s Sources) bool {
	v, ok := s.last(keyImage)
	return ok && (v.Origin == FromProject || v.Text == devcontainerImage)
}

// readDevcontainer returns the image that the project's devcontainer.json names.
func readDevcontainer(root string) (string, error) {
	files := devcontainer.Find(root)
	if len(files) == 0 {
		return "", fmt.Errorf("--image %s: the project has no devcontainer.json; name the image itself", devcontainerImage)
	}
	file := files[0]
	if link := hostpath.NewWritable(root).FirstLink(file); link != "" {
		return "", fmt.Errorf("%s is a link, and room follows none in a project; name the image itself", link)
	}
	c, err := devcontainer.Load(file)
	if err != nil {
		return "", fmt.Errorf("%w; mend it, or name the image itself", err)
	}
	if c.Image.Value == "" {
		return "", fmt.Errorf("%s names no image, and room takes nothing else from it; build one with podman build, and give its name to --image", file)
	}
	if err := boundary.CheckImage(c.Image.Value); err != nil {
		return "", fmt.Errorf("%s: line %d: %w", file, c.Image.Line, err)
	}
	return c.Image.Value, nil
}

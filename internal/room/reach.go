package room

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/workspace/mode"
)

// changeable reports whether the room could have chosen what is at a path of the host.
func (p *plan) changeable(r *Room, path string) bool {
	return hostpath.Changeable(p.changeableFolders(r.Where()), path)
}

func (p *plan) changeableFolders(place Place) []string {
	folders := append([]string{place.Project.Root}, p.writable...)
	for _, m := range p.mounts {
		if m.Writable {
			folders = append(folders, m.Source)
		}
	}
	return folders
}

// canRewrite reports whether a room that writes the folder could change what is at or below path, now or once that exists.
func canRewrite(folder, path string) bool {
	return hostpath.Overlap(hostpath.Destination(path), folder) || hostpath.FirstLinkIn([]string{folder}, path) != ""
}

// checkReach refuses a run that could write the folder that says where secrets go and which commands fetch them.
func (p *plan) checkReach(r *Room, modeName mode.Name) error {
	paths := config.Paths(r.Home)
	reached := func(folder string) string {
		for _, path := range paths {
			if canRewrite(folder, path) {
				return path
			}
		}
		return ""
	}
	if modeName.Traits().InPlace {
		if path := reached(r.Project.Root); path != "" {
			return fmt.Errorf("a direct room could rewrite room's own configuration, since %s overlaps the project; use --workspace copy", path)
		}
	}
	for _, m := range p.mounts {
		if !m.Writable {
			continue
		}
		if path := reached(m.Source); path != "" {
			return fmt.Errorf("with --mount %s the room could rewrite room's own configuration in %s; mount a narrower folder, or drop :rw", m.Source, path)
		}
	}
	return nil
}

// checkImages refuses a run that could change what machines boot.
func (p *plan) checkImages(r *Room) error {
	store := r.Where().images().Dir
	if hostpath.Within(store, r.State) && os.Getenv(image.Variable) == "" {
		return nil // which no room can write
	}
	for _, folder := range p.changeableFolders(r.Where()) {
		if canRewrite(folder, store) {
			return fmt.Errorf("the room could rewrite the images in %s through %s; set %s to a folder outside the project and any writable mount", store, folder, image.Variable)
		}
	}
	return nil
}

// coverStore gives the mounts of an empty folder that keep stored secrets out of sight, also those that are stored later.
func (r *Room) coverStore(p *plan, empty string) (covers []boundary.Mount, err error) {
	store := hostpath.Real(r.Where().store().Dir)
	for _, m := range p.mounts {
		if hostpath.Within(m.Source, store) {
			return nil, fmt.Errorf("--mount %s would show stored secrets; drop it", m.Source)
		} else if rel, err := filepath.Rel(m.Source, store); err == nil && hostpath.Within(store, m.Source) {
			covers = append(covers, boundary.Mount{Source: empty, Target: filepath.Join(m.Target, rel)})
		}
	}
	if len(covers) == 0 {
		return nil, nil
	}
	return covers, errors.Join(os.MkdirAll(store, 0o700), os.Mkdir(empty, 0o755))
}

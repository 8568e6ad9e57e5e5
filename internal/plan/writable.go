package plan

// This file has the checks that rest on what a room can write on the host. state.Room.Writable builds that set.

import (
	"fmt"
	"os"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
)

// CheckCurrent fails with state.ErrBusy if another start has changed the room in a way that the plan depends on: what it can
// write, its stack or its mode. The run then has to be planned again.
//
// A plan is made without the room's lock, so another start can meanwhile give the room a writable folder that p.Writable lacks,
// and plant a program there. Call CheckCurrent after anything that may have waited, before the host runs its next program.
func (p Plan) CheckCurrent() error {
	now := p.Room.Peek()
	if !slices.Equal(now.Writable, p.record.Writable) || now.Stack != p.record.Stack || now.Workspace != p.record.Workspace {
		return state.ErrBusy
	}
	return nil
}

// check refuses a plan with which the room could reach what the host relies on.
func (p Plan) check() error {
	if err := p.checkImageStore(); err != nil {
		return err
	}
	for _, s := range p.Secrets {
		if err := p.checkSources(s); err != nil {
			return err
		}
		if err := checkNames(s, p.Env); err != nil {
			return err
		}
	}
	if err := p.checkConfigFiles(); err != nil {
		return err
	}
	return checkLinks(p.Settings.Mounts, p.Writable)
}

// CheckSettings makes those of New's checks that need neither a command nor a secret's source, for room verify.
func CheckSettings(room state.Room, s settings.Settings, writable hostpath.Writable) error {
	if err := checkInPlace(room, s); err != nil {
		return err
	}
	if err := checkCeiling(s.Stack, s.Allow, s.Secrets); err != nil {
		return err
	}
	return checkLinks(s.Mounts, writable)
}

// checkLinks refuses a mount whose source is chosen by a link that a room could have made. The run's own writable mounts
// count too, since another room may have had the same.
func checkLinks(mounts []boundary.Mount, writable hostpath.Writable) error {
	for _, m := range mounts {
		if link := writable.FirstLink(m.AsWritten); link != "" {
			return fmt.Errorf("--mount %s goes through the link %s, which a room could have made; if you mean where it leads, write --mount %s", m.AsWritten, link, text.Shell(m.Source+":"+m.Target))
		}
	}
	return nil
}

// checkConfigFiles refuses a run that could write room's own configuration, which says where secrets go and which commands
// fetch them. Only what this run writes counts here.
func (p Plan) checkConfigFiles() error {
	paths := config.Paths(p.Room.Home)
	reachedThrough := func(folder string) string {
		for _, path := range paths {
			if hostpath.NewWritable(folder).Rewriter(path) != "" {
				return path
			}
		}
		return ""
	}
	if p.Settings.Mode.Traits().EditsProject {
		if path := reachedThrough(p.Room.Project.Root); path != "" {
			return fmt.Errorf("a direct room could rewrite room's own configuration, since %s overlaps the project; use --workspace copy", path)
		}
	}
	for _, m := range p.Mounts {
		if !m.Writable {
			continue
		}
		if path := reachedThrough(m.Source); path != "" {
			return fmt.Errorf("with --mount %s the room could rewrite room's own configuration in %s; mount a narrower folder, or drop :rw", m.Source, path)
		}
	}
	return nil
}

// checkImageStore refuses a run that could change the images that machines boot.
func (p Plan) checkImageStore() error {
	store := image.Locate(p.Room.State).Dir
	if hostpath.Within(store, p.Room.State) && os.Getenv(image.Variable) == "" { // no room can write the state folder
		return nil
	}
	if folder := p.Writable.Rewriter(store); folder != "" {
		return fmt.Errorf("the room could rewrite the images in %s through %s; set %s to a folder outside the project and any writable mount", store, folder, image.Variable)
	}
	return nil
}

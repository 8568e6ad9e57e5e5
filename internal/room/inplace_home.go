package room

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
)

// linksFile lists, in the room's home, the links that stand for mounts there. A room that edits it can only lose links of its own.
const linksFile = ".room-links"

// linked reports whether a link in the room's home stands for a mount.
func (r *Room) linked(m boundary.Mount) bool {
	return m.Target != r.Home && hostpath.Within(m.Target, r.Home)
}

func (r *Room) linkHome(p *plan) error {
	mounts := slices.DeleteFunc(slices.Clone(p.mounts), func(m boundary.Mount) bool { return !r.linked(m) })
	slices.Reverse(mounts) // the later is on top
	slices.SortStableFunc(mounts, func(a, b boundary.Mount) int { return strings.Compare(a.Target, b.Target) })
	return inDir(r.Path(state.HomeDir), func(home *safefs.Dir) error {
		var made []boundary.Mount
		var list []byte
		for _, m := range mounts {
			name := m.Target[len(r.Home)+1:]
			if slices.ContainsFunc(made, func(outer boundary.Mount) bool {
				return m.Target == outer.Target || hostpath.Within(m.Target, outer.Target) && hostpath.Real(outer.Source+m.Target[len(outer.Target):]) == m.Source
			}) {
				continue
			}
			_ = home.RemoveDir(name) // a container's mount point, if it is empty
			if info, _ := home.Stat(name); info.Mode&fs.ModeSymlink != 0 || info.Mode.IsRegular() && info.Size == 0 {
				_ = home.Remove(name) // or the link fails
			}
			if home.MkdirAll(filepath.Dir(name)) == nil && home.Symlink(m.Source, name) == nil {
				made, list = append(made, m), append(list, name+"\x00"...)
			} else if p.isGiven(m.Target) && hostpath.Real(m.Target) != m.Source {
				return fmt.Errorf("cannot show %s at ~/%s, where the room or another mount has something else; choose another place with --mount SRC:DST", m.Source, name)
			}
		}
		if len(list) > 0 {
			_ = home.WriteFile(linksFile, list) // or they stay, and lead to what is denied
		}
		return nil
	})
}

// unlinkHome removes the last run's links.
func (r *Room) unlinkHome() error {
	if !posix.Mac {
		return nil
	}
	return inDir(r.Path(state.HomeDir), func(home *safefs.Dir) error {
		list, _ := home.ReadFile(linksFile, 1<<20) // there need be none
		for name := range strings.SplitSeq(string(list), "\x00") {
			if _, err := home.Readlink(name); err == nil {
				_ = home.Remove(name)
			}
		}
		_ = home.Remove(linksFile)
		return nil
	})
}

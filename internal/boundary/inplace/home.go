package inplace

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

// LinkHome makes a link in the room's home for each mount that would lie there. A link that cannot be made is an
// error only if isRequired says so of its mount.
func LinkHome(room state.Room, shown []boundary.Mount, isRequired func(target string) bool) error {
	mounts := slices.DeleteFunc(slices.Clone(shown), func(m boundary.Mount) bool { return !hostpath.Below(m.Target, room.Home) })
	slices.Reverse(mounts) // of two with the same target, the later is on top
	slices.SortStableFunc(mounts, func(a, b boundary.Mount) int { return strings.Compare(a.Target, b.Target) })
	home, err := safefs.Open(room.Path(state.HomeDir))
	if err != nil {
		return err
	}
	defer home.Close()
	var made []boundary.Mount
	var list []byte
	for _, m := range mounts {
		if slices.ContainsFunc(made, func(outer boundary.Mount) bool { return standsFor(outer, m) }) {
			continue
		}
		name := m.Target[len(room.Home)+1:]
		if makeLink(home, name, m.Source) {
			made = append(made, m)
			list = append(list, name+"\x00"...)
		} else if isRequired(m.Target) && hostpath.Real(m.Target) != m.Source {
			return fmt.Errorf("cannot show %s at ~/%s, where the room or another mount has something else; choose another place with --mount SRC:DST", m.Source, name)
		}
	}
	if len(list) > 0 {
		_ = home.WriteFile(linksFile, list) // without the list the links stay, and lead to what is denied
	}
	return nil
}

// standsFor reports whether the link that was made for outer leaves no need for one for m.
func standsFor(outer, m boundary.Mount) bool {
	return m.Target == outer.Target ||
		hostpath.Within(m.Target, outer.Target) && hostpath.Real(outer.Source+m.Target[len(outer.Target):]) == m.Source
}

// makeLink reports whether it has made a link. That replaces an older link or a container's empty mount point, and nothing else.
func makeLink(home *safefs.Dir, name, target string) bool {
	_ = home.RemoveDir(name)
	if info, _ := home.Stat(name); info.Mode&fs.ModeSymlink != 0 || info.Mode.IsRegular() && info.Size == 0 {
		_ = home.Remove(name) // if it stays, the link fails
	}
	return home.MkdirAll(filepath.Dir(name)) == nil && home.Symlink(target, name) == nil
}

// UnlinkHome removes the links that LinkHome made for the last run, whichever boundary this run has.
func UnlinkHome(home *safefs.Dir) {
	if !posix.Mac {
		return
	}
	list, _ := home.ReadFile(linksFile, 1<<20) // there need be none
	for name := range strings.SplitSeq(string(list), "\x00") {
		if _, err := home.Readlink(name); err == nil {
			_ = home.Remove(name)
		}
	}
	_ = home.Remove(linksFile)
}

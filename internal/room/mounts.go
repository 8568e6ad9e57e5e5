package room

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// Room's own files, as the workload sees them.
const (
	ownInRoom    = "/run/room"
	binInRoom    = ownInRoom + "/bin"
	bundleInRoom = ownInRoom + "/ca.pem"
)

// spec shows the room its home, at the path that it has outside, and more.
func (r *Room) spec(more ...boundary.Mount) boundary.Spec {
	home := boundary.Mount{Source: r.Path(state.HomeDir), Target: r.Home, Writable: true}
	return boundary.Spec{Hostname: hostname, Address: gate.Address, Mounts: append([]boundary.Mount{home}, more...)}
}

// checkLinks refuses a mount whose source is chosen by a link that this room could have made: one in
// the project, or in a folder that it has or ever had writable.
func (r *Room) checkLinks(mounts []boundary.Mount) error {
	changeable := append([]string{r.Project.Root}, r.record.Writable...)
	for _, m := range mounts { // another room may have had these same mounts
		if m.Writable {
			changeable = append(changeable, m.Source)
		}
	}
	for _, m := range mounts {
		if link := hostpath.FirstLinkIn(changeable, m.AsWritten); link != "" {
			return fmt.Errorf("--mount %s goes through the link %s, which a room could have made; if you mean where it leads, write --mount %s", m.AsWritten, link, text.Shell(m.Source+":"+m.Target))
		}
	}
	return nil
}

// checkHidden holds what a sync hid against the flags. It returns what is really out of the room's
// sight, since a mount shows the project's own files, and the --hide values that matched nothing.
func (r *Room) checkHidden(p *plan, hidden []string) (unseen, idle []string, err error) {
	for _, name := range hidden {
		path := filepath.Join(r.Project.Root, name)
		i := slices.IndexFunc(p.mounts, func(m boundary.Mount) bool {
			coveredByCopy := m.Source == m.Target && !hostpath.Within(m.Source, r.Project.Root)
			return !coveredByCopy && hostpath.Overlap(path, m.Source)
		})
		switch {
		case i < 0:
			unseen = append(unseen, name)
		case scan.MatchesAny(p.sync.Hide, name):
			return nil, nil, fmt.Errorf("--mount %s would show %s, which --hide hides; mount something narrower", p.mounts[i].Source, name)
		}
	}
	for _, glob := range p.settings.Hide {
		matches := func(name string) bool { return scan.MatchesAny(glob.Patterns, name) }
		if glob.Origin == settings.FromFlag && !slices.ContainsFunc(hidden, matches) {
			idle = append(idle, glob.Text)
		}
	}
	slices.Sort(idle)
	return unseen, slices.Compact(idle), nil
}

// coverMounts works out what hides the secrets of the repositories that the user has mounted, and says what that is.
func (r *run) coverMounts(ctx context.Context, w *workspace.Workspace) error {
	var given []store.Mount
	for _, m := range r.plan.settings.Mounts {
		given = append(given, store.Mount{Source: m.Source, Target: m.Target, Writable: m.Writable})
	}
	covers, err := w.CoverMounts(ctx, given, r.Home)
	r.plan.covers = toMounts(covers)
	var names []string
	for _, m := range covers {
		names = append(names, m.Target)
	}
	if len(names) > 0 {
		r.start.Remarks = append(r.start.Remarks, "hidden in what is mounted: "+text.List(names)+"; show one with a --mount of its own")
	}
	return err
}

// mountedCovers gives the covers as mounts, unless the boundary has none.
func (p *plan) mountedCovers() []boundary.Mount {
	if p.traits().InPlace {
		return nil
	}
	return p.covers
}

// coveredPaths gives the host's paths under the covers, for a boundary that denies them instead.
func (p *plan) coveredPaths() (paths []string) {
	for _, cover := range p.covers {
		m := topMount(p.mounts, cover.Target)
		paths = append(paths, m.Source+cover.Target[len(m.Target):])
	}
	return paths
}

// mountOf gives a mount that shows a path of the host, or something in it.
func (p *plan) mountOf(path string) (boundary.Mount, bool) {
	for _, m := range p.mounts {
		if hostpath.Overlap(path, m.Source) {
			return m, true
		}
	}
	return boundary.Mount{}, false
}

// isGiven reports whether a path in the room is in something that the user has mounted.
func (p *plan) isGiven(target string) bool {
	return slices.ContainsFunc(p.settings.Mounts, func(m boundary.Mount) bool { return hostpath.Within(target, m.Target) })
}

// topMount gives the mount that the room sees at a path.
func topMount(mounts []boundary.Mount, path string) (top boundary.Mount) {
	for _, m := range mounts {
		if hostpath.Within(path, m.Target) && len(m.Target) >= len(top.Target) {
			top = m
		}
	}
	return top
}

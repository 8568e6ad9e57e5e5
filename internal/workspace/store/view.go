package store

import (
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
)

// View is the project as the room sees it, except that an overlay's shows hidden files too.
func (w *Workspace) View() safefs.Reader {
	if below := w.Mode.Below(); below != nil {
		return safefs.Union{Upper: w.Tree, Lower: below}
	}
	return w.Tree
}

// OwnView is the part of the view that is kept in the room's state.
func (w *Workspace) OwnView() safefs.Reader {
	if len(w.Lent) > 0 {
		return w.TreeOverLinks()
	}
	return w.Tree
}

// Layered reports whether the tree is the upper layer of an overlay.
func (w *Workspace) Layered() bool { return w.Mode.Below() != nil }

// TreeOverLinks returns the tree over the link layer.
func (w *Workspace) TreeOverLinks() safefs.Union { return safefs.Union{Upper: w.Tree, Lower: w.Lower} }

// TreeOverProject is the tree over the project.
func (w *Workspace) TreeOverProject() safefs.Union { return safefs.Union{Upper: w.Tree, Lower: w.Host} }

// InTree reports whether the tree itself has anything at a path.
func (w *Workspace) InTree(name string) bool {
	_, err := w.Tree.Stat(name)
	return err == nil
}

// TreeHasFile reports whether the tree itself has a file or link at a path.
func (w *Workspace) TreeHasFile(name string) bool {
	info, err := w.Tree.Stat(name)
	return err == nil && content.KindOf(info.Mode).IsFile()
}

// TreeCovers reports whether an overlay's tree decides what the room sees at a path where either side has a file.
func (w *Workspace) TreeCovers(name string) bool {
	info, err := w.Tree.Stat(name)
	if err != nil {
		return !w.TreeOverProject().ShowsLower(name)
	}
	return !info.Mode.IsDir()
}

// IsMountPoint reports whether a file of the room's is only the empty place where one was mounted.
func (w *Workspace) IsMountPoint(name string, info safefs.Info) bool {
	return info.Mode.IsRegular() && info.Size == 0 && slices.Contains(w.MountPoints, name)
}

// Package workspace gives a room its view of a project, and brings the room's changes back.
//
// A manifest records each file as it was when project and room last agreed on it. That is the merge
// base: Sync carries the project's edits in, and Apply the room's edits out. The modes differ only in
// how the room's tree and the manifest get filled, so review, apply and snapshots are written once.
//
// The room's tree is hostile. It is touched only through safefs, and host git never runs on it.
package workspace

import (
	"context"

	"github.com/agent-room/room/internal/workspace/apply"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/mode"
	"github.com/agent-room/room/internal/workspace/mode/copy"
	"github.com/agent-room/room/internal/workspace/mode/direct"
	"github.com/agent-room/room/internal/workspace/mode/overlay"
	"github.com/agent-room/room/internal/workspace/repair"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/workspace/space"
	"github.com/agent-room/room/internal/workspace/store"
)

// modeTable is the one place that leads from a mode's name to its code.
var modeTable = map[mode.Name]func(*store.Workspace) store.Mode{
	mode.Copy:    copy.New,
	mode.Overlay: overlay.New,
	mode.Direct:  direct.New,
}

// newMode returns the named Mode for w. A name that is not known gives a copy, to match its traits.
func newMode(name mode.Name, w *store.Workspace) store.Mode {
	if build, ok := modeTable[name]; ok {
		return build(w)
	}
	return copy.New(w)
}

// A Workspace is open for one operation. The caller keeps two from being open at once.
type Workspace struct{ store *store.Workspace }

// Open opens a workspace, and finishes or clears what a killed command left. If there is none it starts
// empty, and Sync fills it.
func Open(ctx context.Context, c store.Config) (*Workspace, error) {
	w, err := openStore(ctx, c)
	if err != nil {
		return nil, err
	}
	return &Workspace{store: w}, nil
}

// recoveries finish or clear what a killed command or a power cut has left. Each relies on those before it.
var recoveries = []func(context.Context, *store.Workspace) error{
	space.Refill,
	func(ctx context.Context, w *store.Workspace) error { return w.Journal().Recover(ctx) },
	deps.FinishSwap,
	repair.AfterPowerCut,
	repair.InterruptedMove,
	snapshot.ReplaceLinksByCopies,
	apply.RecoverWriter,
	snapshot.FinishRestore,
}

// openStore opens the store and runs the recoveries.
func openStore(ctx context.Context, c store.Config) (*store.Workspace, error) {
	w, err := store.Open(c, newMode)
	if err != nil {
		return nil, err
	}
	for _, finish := range recoveries {
		if err := finish(ctx, w); err != nil && (!c.DiskMayBeFull || !store.IsDiskFull(err)) {
			w.Close()
			return nil, err
		}
	}
	return w, nil
}

// Close releases the workspace.
func (w *Workspace) Close() { w.store.Close() }

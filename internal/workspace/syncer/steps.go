package syncer

import (
	"context"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/workspace/git"
)

// A Mode can bring a room up to the project. Every store.Mode implements it.
type Mode interface {
	// SyncSteps returns the mode's part of one sync.
	SyncSteps(s *Pass) Steps
}

// Steps are the steps of one sync that differ between the modes.
type Steps interface {
	// Update brings the tree and the base of a stopped room up to the project.
	Update(ctx context.Context) error
	// Mounts returns what the room must be shown for one run. It is called after Update.
	Mounts(ctx context.Context) ([]boundary.Mount, error)
	// FlushBases makes durable what must survive a power cut during the run.
	FlushBases() error
	// ListIncoming gives the files that the project may have changed under a running room. For each it gives what else
	// than the base the room may have there, without having touched it.
	ListIncoming(ctx context.Context, top *git.Repository) (map[string][]string, error)
	// MakeParent readies the tree for a file that is about to be written at name.
	MakeParent(name string) error
	// CopyUp makes the tree hold all that the room has at some paths, which are about to be taken from it.
	CopyUp(ctx context.Context, paths []string) error
}

// BaseSteps has the Steps that most modes do not need. A mode embeds it, and overrides those that it does.
type BaseSteps struct{ *Pass }

// FlushBases does nothing.
func (BaseSteps) FlushBases() error { return nil }

// MakeParent does nothing.
func (BaseSteps) MakeParent(string) error { return nil }

// CopyUp does nothing.
func (BaseSteps) CopyUp(context.Context, []string) error { return nil }

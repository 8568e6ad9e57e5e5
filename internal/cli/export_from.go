package cli

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/workspace"
)

type workTreeExportReport struct {
	Room     string           `json:"room"`
	CallOuts []workspace.Skip `json:"call_outs"`
	workspace.ExportReport
}

// exportFromWorkTree makes a branch of the work in one of the room's linked work trees.
func (a *app) exportFromWorkTree(ctx context.Context, e export) error {
	if e.kind != "branch" {
		return errors.New("a work tree of the room's comes out as a branch; use --from with --branch NAME")
	}
	var result workTreeExportReport
	r, err := a.inRoom(ctx, func(r *room.Room, w *workspace.Workspace) (err error) {
		names := []string{filepath.Clean(e.from), filepath.Join(r.Dir, e.from)}
		result.ExportReport, result.CallOuts, err = w.ExportFromWorkTree(ctx, names, e.to)
		return err
	})
	if err != nil {
		return err
	}
	result.Room, result.CallOuts = r.Name, orEmpty(result.CallOuts)
	a.Say("made the branch %s, at %.12s", result.Branch, result.Commit)
	a.sayCallOuts(result.CallOuts)
	return a.Report(result)
}

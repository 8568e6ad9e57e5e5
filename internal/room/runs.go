package room

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/runs"
)

// ErrNoRun marks the failure for a room that has no run of the kind that was asked for.
const ErrNoRun failure.Code = "no_run"

// Runs is what a room's runs have left behind.
type Runs struct{ room *Room }

// RunsOf returns the runs of a room.
func RunsOf(r *Room) Runs { return Runs{r} }

// Last opens the record of the room's current run, or else of its last. It first waits for a start that is under way.
func (s Runs) Last(ctx context.Context) (*runs.Record, error) {
	return s.open(ctx, runs.OpenLast, "has no run on record")
}

// Output writes the output of the room's last background run to w, and describes that run.
func (s Runs) Output(ctx context.Context, w io.Writer, o runs.CopyOptions) (runs.Run, error) {
	record, err := s.open(ctx, runs.OpenBackground, "has not run in the background, and only such a run's output is kept")
	if err != nil {
		return runs.Run{}, err
	}
	defer record.Close()
	return record.Copy(ctx, w, o)
}

// open opens a record. If there is none, lack completes the error's sentence about the room.
func (s Runs) open(ctx context.Context, open func(folder string) (*runs.Record, error), lack string) (*runs.Record, error) {
	r := s.room
	if _, err := r.Running(ctx); err != nil {
		return nil, err
	}
	if err := r.load(); err != nil {
		return nil, r.explainAbsence(err)
	}
	record, err := open(r.Folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, failure.Mark(fmt.Errorf("%s %s; start one with %s", r.Name, lack, r.Command("run", "-d")), ErrNoRun)
	}
	return record, err
}

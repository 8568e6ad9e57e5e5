package cli

import (
	"context"
	"io"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/review"
	"github.com/agent-room/room/internal/workspace/scan"
)

type comparisonReport struct {
	Room    string `json:"room"`
	Against string `json:"against"`
	review.Comparison
}

// compareRooms is room diff --against.
func compareRooms(ctx context.Context, a *app, o diffOptions, paths []string) error {
	r, err := a.room()
	if err != nil {
		return err
	}
	other, err := r.Where().Room(o.against)
	if err != nil {
		return err
	}
	comparison, diff, err := room.Compare(ctx, other, r, room.ReviewOptions{Paths: paths, Details: a.JSON})
	if err != nil {
		return err
	}
	defer diff.Close()
	switch {
	case a.JSON:
		err = a.Report(comparisonReport{r.Name, other.Name, comparison})
	case len(comparison.Files) == 0:
		a.Say("no differences")
	default:
		writable := r.Writable().With(other.Writable().Folders()...)
		err = console.ShowDiff(func(out io.Writer) error { return diff.WriteFiles(ctx, out, o.format()) }, !o.noPager, writable)
	}
	saySkipped(a, comparison.Skipped)
	return err
}

// saySkipped names the files that are left out of a view or a comparison.
func saySkipped(a *app, skipped []scan.Skip) {
	var list []string
	for _, s := range skipped {
		list = append(list, s.Path+" ("+s.Reason+")")
	}
	if len(list) > 0 {
		a.Say("left out %s", text.List(list))
	}
}

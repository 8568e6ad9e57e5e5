package cli

import (
	"cmp"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/cli/report"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/runs"
	"github.com/agent-room/room/internal/terminal"
	"github.com/agent-room/room/internal/text"
)

func outputCommand(a *app) *cobra.Command {
	var options runs.CopyOptions
	cmd := &cobra.Command{
		Use:   "output [flags] [NAME]",
		Short: "Print the output of a room's last background run",
		Long: `Print what the last room run -d has written, whatever has run in the foreground since.
A room keeps the last 2 GB of its background runs' output.`,
		Example: `  room output -f
  room output tests | grep FAIL`,
		Args: roomArgument(a),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			options.Dropped = func(bytes int64) {
				console.Warn("%s of output are missing here, since a room keeps only its last %s, and less once removed", text.Size(bytes), text.Size(runs.KeptBytes))
			}
			out, pieces := terminal.Playback(os.Stdout), &jsonOutput{w: os.Stdout}
			if a.JSON {
				out = terminal.Lines(pieces)
			}
			run, err := room.RunsOf(r).Output(cmd.Context(), out, options)
			closeErr := out.Close()
			if err := cmp.Or(err, closeErr, pieces.flush(len(pieces.held))); err != nil {
				return err
			}
			a.Say("%s %s", r.Name, report.Outcome(run))
			return a.Report(runOfRoom{r.Name, run})
		},
	}
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on printing until the run ends")
	cmd.Flags().BoolVar(&options.Earlier, "all", false, "begin with the output of the room's earlier background runs")
	return cmd
}

// jsonOutput writes each piece of output as an object, and cuts no character in two.
type jsonOutput struct {
	w    io.Writer
	held []byte
}

type outputReport struct {
	Output string `json:"output"`
}

func (j *jsonOutput) Write(p []byte) (int, error) {
	j.held = append(j.held, p...)
	whole := len(j.held)
	for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
		if !utf8.FullRune(j.held[i:]) {
			whole = i
		}
	}
	return len(p), j.flush(whole)
}

// flush writes the first n bytes that are held.
func (j *jsonOutput) flush(n int) error {
	if n == 0 {
		return nil
	}
	piece := outputReport{string(j.held[:n])}
	j.held = append(j.held[:0], j.held[n:]...)
	return console.WriteJSON(j.w, piece)
}

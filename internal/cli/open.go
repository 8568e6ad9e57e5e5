package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/view"
)

func openCommand(a *app) *cobra.Command {
	var onlyPath bool
	cmd := &cobra.Command{
		Use:   "open [flags] [NAME]",
		Short: "Read the room's files in your editor",
		Long: `Open a read-only copy of the room's files in $VISUAL or $EDITOR. It follows the room, also
during a run. It has no .git and no link that leads out, and each file that your machine
would run unasked has .inert added to its name.`,
		Example: `  room open
  meld . "$(room open --path)"`,
		Args: roomArgument(a),
		RunE: func(cmd *cobra.Command, _ []string) error {
			edits := !onlyPath && !a.JSON
			if edits && console.Editor() == "" {
				return errors.New("neither VISUAL nor EDITOR names an editor; set one, or get the folder with room open --path")
			}
			r, err := a.room()
			if err != nil {
				return err
			}
			opened, err := room.OpenView(cmd.Context(), r)
			if err != nil {
				return err
			}
			describeView(a, opened)
			switch {
			case edits:
				return console.Edit(opened.Path, r.Writable())
			case a.JSON:
				return a.Report(openReport{r.Name, opened})
			case console.IsTerminal(os.Stdout):
				opened.Path = text.Line(opened.Path)
			}
			_, err = fmt.Println(opened.Path)
			return err
		},
	}
	cmd.Flags().BoolVar(&onlyPath, "path", false, "print the folder's path, and start no editor")
	return cmd
}

type openReport struct {
	Room string `json:"room"`
	room.View
}

// describeView says how a view differs from its room.
func describeView(a *app, v room.View) {
	var inert []string
	for _, file := range v.Inert {
		inert = append(inert, file.Path)
	}
	if len(inert) > 0 {
		a.Say("renamed with %s, so that nothing runs them: %s", view.Suffix, text.List(inert))
	}
	saySkipped(a, v.Skipped)
	if len(v.Edits) > 0 {
		a.Stress("edits made in the view are no part of the room; yours are kept, until you delete them, in %s", text.List(v.Edits))
	}
}

package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
)

func (a *app) config() *cobra.Command {
	return &cobra.Command{
		Use:   "config [flags]",
		Short: "Show each setting, and where it comes from",
		Long: `Show what a run of the room gets without flags: from your own file,
~/.config/room/config.toml, from the project's room.toml, from room allow and room deny,
and by default. A setting that does not hold is shown with the reason.`,
		Args: portable.Arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			c, err := r.Configuration()
			if err != nil {
				return err
			}
			user, project := c.Files()
			if a.JSON {
				return a.Report(configReport{r.Name, user, project, c.Trust, c.Settings})
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "KEY\tVALUE\tFROM")
			for _, s := range c.Settings {
				from := origin(s)
				if s.LeftOut != "" {
					from += " (left out: " + s.LeftOut + ")"
				}
				fmt.Fprintf(table, "%s\t%s\t%s\n", s.Key, text.Line(cmp.Or(s.Value, "-")), text.Line(shortPaths(from, user, project)))
			}
			if err := table.Flush(); err != nil {
				return err
			}
			a.Say("your file is %s, and the project's is %s (%s)", user, project, trustWords[c.Trust])
			if len(c.Withheld()) > 0 {
				a.Say("it only denies and hides; to review the rest: %s", r.ProjectCommand("trust"))
			}
			return nil
		},
	}
}

var trustWords = map[room.Trust]string{
	room.NoFile: "there is none", room.Untrusted: "not trusted", room.Changed: "changed since you trusted it", room.Trusted: "trusted",
}

func origin(s room.Setting) string {
	switch {
	case s.File != "":
		return s.Place()
	case s.Origin != room.FromRoom:
		return string(s.Origin)
	case s.Key == config.Allow || s.Key == config.Deny:
		return "room " + string(s.Key)
	}
	return "fixed when the room was made"
}

func shortPaths(s, user, project string) string {
	return strings.NewReplacer(user, "config.toml", project, config.ProjectFile).Replace(s)
}

type configReport struct {
	Room        string         `json:"room"`
	UserFile    string         `json:"user_file"`
	ProjectFile string         `json:"project_file"`
	Trust       room.Trust     `json:"trust"`
	Settings    []room.Setting `json:"settings"`
}

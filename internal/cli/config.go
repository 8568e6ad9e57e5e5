package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/text"
)

func configCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "config [flags] [NAME]",
		Short: "Show each setting, and where it comes from",
		Long: `Show what a run of the room gets without flags: from your own file,
~/.config/room/config.toml, from the project's room.toml, from room allow and room deny,
and by default. A setting that does not hold is shown with the reason.`,
		Args: roomArgument(a),
		RunE: func(*cobra.Command, []string) error {
			r, err := a.room()
			if err != nil {
				return err
			}
			sources, err := r.Configuration()
			if err != nil {
				return err
			}
			if a.JSON {
				return a.Report(configReport{r.Name, sources.UserFile, sources.ProjectFile, sources.Trust, sources.Values})
			}
			if err := writeSettings(os.Stdout, sources); err != nil {
				return err
			}
			a.Say("your file is %s, and the project's is %s (%s)", sources.UserFile, sources.ProjectFile, trustWords[sources.Trust])
			if len(sources.Withheld()) > 0 {
				a.Say("it only denies and hides; to review the rest: %s", r.ProjectCommand("trust"))
			}
			return nil
		},
	}
}

var trustWords = map[settings.Trust]string{
	settings.NoFile:    "there is none",
	settings.Untrusted: "not trusted",
	settings.Changed:   "changed since you trusted it",
	settings.Trusted:   "trusted",
}

// writeSettings writes the table of room config. It names the two files without their folders.
func writeSettings(out io.Writer, sources settings.Sources) error {
	shorten := strings.NewReplacer(sources.UserFile, "config.toml", sources.ProjectFile, config.ProjectFile)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tVALUE\tFROM")
	for _, v := range sources.Values {
		from := origin(v)
		if v.LeftOut != "" {
			from += " (left out: " + v.LeftOut + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", v.Key, text.Line(cmp.Or(v.Text, "-")), text.Line(shorten.Replace(from)))
	}
	return table.Flush()
}

// origin says where a value comes from.
func origin(v settings.Value) string {
	switch {
	case v.File != "":
		return v.Location()
	case v.Origin != settings.FromRoom:
		return string(v.Origin)
	case v.Key == settings.KeyAllow || v.Key == settings.KeyDeny:
		return "room " + v.Key
	}
	return "fixed when the room was made"
}

type configReport struct {
	Room        string           `json:"room"`
	UserFile    string           `json:"user_file"`
	ProjectFile string           `json:"project_file"`
	Trust       settings.Trust   `json:"trust"`
	Settings    []settings.Value `json:"settings"`
}

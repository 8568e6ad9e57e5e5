package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/cli/portable"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/store"
)

func (a *app) trust() *cobra.Command {
	var yes, revoke bool
	cmd := &cobra.Command{
		Use:   "trust [flags]",
		Short: "Review the project's room.toml, and let it grant what it asks for",
		Long: `Show what the project's room.toml asks for, and trust it if you agree. Until then it can
only deny and hide. Trust is for these bytes at this path, so any change ends it.`,
		Args: portable.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if yes && revoke {
				return errors.New("--yes gives trust and --revoke takes it back; drop one of the two")
			}
			r, err := a.room()
			if err != nil {
				return err
			} else if revoke {
				return a.distrust(r)
			}
			q, err := r.SettingsPlace().Request()
			if err != nil {
				return err
			}
			if !a.JSON {
				if _, err := os.Stdout.WriteString(grantList(q)); err != nil {
					return err
				}
			}
			switch {
			case q.Trust == settings.Trusted:
				a.Say("it is trusted already; to take that back: %s", r.ProjectCommand("trust", "--revoke"))
			case yes || a.CanAsk() && console.Agrees(cmd.Context(), "trust it"+grantCounts(q)+"?"):
				if err := q.Accept(); err != nil {
					return err
				}
				a.Say("trusted from the next run on, until it changes; to take that back: %s", r.ProjectCommand("trust", "--revoke"))
			case a.CanAsk():
				err = store.Findingf("it is not trusted, so it only denies and hides")
			default:
				err = store.Findingf("it is not trusted, and there is no terminal to ask at; if you agree, run %s", r.ProjectCommand("trust", "--yes"))
			}
			return errors.Join(err, a.Report(trustReport{q.File, q.Trust, q.Grants}))
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "trust it without asking")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take trust back")
	return cmd
}

type trustReport struct {
	File   string           `json:"file"`
	Trust  settings.Trust   `json:"trust"`
	Grants []settings.Grant `json:"grants"`
}

func (a *app) distrust(r *room.Room) error {
	place := r.SettingsPlace()
	file := place.ProjectFile()
	had, err := place.Distrust()
	if err != nil {
		return err
	}
	if had {
		a.Say("%s is no longer trusted; a room that is running keeps what it has until it stops", file)
	} else {
		a.Say("%s was not trusted", file)
	}
	return a.Report(trustReport{file, settings.Untrusted, []settings.Grant{}})
}

// grantList shows each value whole and in quotes, so that none can pass for a line of room's own.
func grantList(q *settings.Request) string {
	if len(q.Grants) == 0 {
		return text.Line(q.File) + " asks for nothing that needs trust.\n"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s asks for:\n", text.Line(q.File))
	for _, g := range q.Grants {
		meaning := g.Meaning
		if g.LeftOut != "" {
			meaning = "never granted: " + g.LeftOut
		}
		what := strings.TrimSuffix(fmt.Sprintf("%s %q", g.Key, g.Text), ` ""`)
		fmt.Fprintf(&b, "  line %d: %s\n      %s\n", g.Line, text.Line(what), text.Line(meaning))
	}
	return b.String()
}

// grantCounts goes in the question, where a long list cannot push it off the screen.
func grantCounts(q *settings.Request) string {
	var counts []string
	for _, key := range settings.Keys() {
		other := func(g settings.Grant) bool { return g.Key != key || g.LeftOut != "" }
		if n := len(slices.DeleteFunc(slices.Clone(q.Grants), other)); n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", key))
		}
	}
	if len(counts) == 0 {
		return ""
	}
	return " (" + strings.Join(counts, ", ") + ")"
}

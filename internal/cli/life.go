//go:build !windows && !aswindows

package cli

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/terminal"
)

func (a *app) lifeCommands() []*cobra.Command {
	return []*cobra.Command{a.attach(), a.stop(), a.watch()}
}

func (a *app) attach() *cobra.Command {
	var keyName string
	cmd := &cobra.Command{
		Use:   "attach [flags] [NAME]",
		Short: "Show a room that was started with -d",
		Long: `Show the terminal of a room that was started with room run -d. Detaching, or closing your
terminal, leaves it running. If its command has ended, show the end of its output.

The exit status is the command's, or 0 after detaching.`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, names []string) error {
			key, err := terminal.ParseKey(keyName)
			if err != nil {
				return err
			}
			if len(names) > 0 {
				a.name = names[0]
			}
			r, err := a.room()
			if err != nil {
				return err
			}
			outcome, err := r.Attach(cmd.Context(), key, func() { a.say("attached to %s; %s detaches", r.Name, keyName) })
			if errors.Is(err, terminal.ErrDetached) {
				fmt.Fprintln(os.Stderr)
				a.say("detached; %s goes on: %s, %s", r.Name, r.Command("attach"), r.Command("stop"))
				return report(a, os.Stderr, attachReport{Room: r.Name, Detached: true})
			} else if err != nil {
				return err
			}
			if err := terminal.Show(os.Stdout, outcome.Output); err != nil {
				return err
			}
			when := ""
			if !outcome.Ended.IsZero() {
				when = " at " + outcome.Ended.Local().Format(time.DateTime)
			}
			if outcome.Problem != "" {
				a.stress("%s", outcome.Problem)
			}
			a.say("%s ended%s with status %d; next: %s", r.Name, when, outcome.Status, r.Command("diff"))
			_ = report(a, os.Stderr, attachReport{Room: r.Name, Status: &outcome.Status, Problem: outcome.Problem}) // the status is the command's
			return exit(outcome.Status)
		},
	}
	cmd.Flags().StringVar(&keyName, "detach-key", `ctrl-\`, "the `KEY` that detaches")
	return cmd
}

type attachReport struct {
	Room     string `json:"room"`
	Detached bool   `json:"detached"`
	Status   *uint8 `json:"status,omitempty"`
	Problem  string `json:"problem,omitempty"`
}

func (a *app) stop() *cobra.Command {
	return &cobra.Command{
		Use:   "stop [flags] [NAME...]",
		Short: "End a running room, and keep its files",
		Long:  "Send the room's command SIGTERM, kill the room if it has not ended ten seconds later, and wait for that.",
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 || cmd.Flags().Changed("name") {
				names = append(names, a.name)
			}
			stopped := []string{}
			var failed error
			for _, a.name = range names {
				r, err := a.room()
				was := false
				if err == nil {
					was, err = r.Stop(cmd.Context())
				}
				if failed = errors.Join(failed, err); was && err == nil {
					stopped = append(stopped, a.name)
					a.say("stopped %s", a.name)
				} else if err == nil {
					a.say("%s is not running", a.name)
				}
			}
			return errors.Join(failed, report(a, os.Stdout, stopReport{stopped}))
		},
	}
}

type stopReport struct {
	Stopped []string `json:"stopped"`
}

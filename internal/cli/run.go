package cli

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/cli/console"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/verify"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

func (a *app) run() *cobra.Command {
	var o room.Options
	var readFlags func() error
	cmd := &cobra.Command{
		Use:   "run [flags] [--] [COMMAND...]",
		Short: "Run a command, or a shell, in the project's room",
		Long: `Run a command, or a shell, on a private copy of the project. The room lasts between
runs; each start brings in what changed in the project. If it is running, the command
joins it.

A RULE is [METHODS ]HOST[:PORT][/PATH], tcp://HOST:PORT or @preset. It means HTTPS
unless it starts with http://. In a path, * is within one segment and ** is any
number of them. Deny wins.

The exit status is the command's own, 128+N for signal N, 124 after --timeout, 125 if
room itself fails, and 126 or 127 as in a shell.`,
		Example: `  room run                                       # a shell, with no network
  room run claude -p "fix the bug"               # needs ANTHROPIC_API_KEY, never sees it
  room run --allow 'GET *.example.com/**' make   # downloads from one domain
  room run --secret GH_TOKEN@api.github.com gh pr list
  room run --rm --mount ~/data:/data ./check.sh  # a throwaway room`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Command = args; o.Remove && !cmd.Flags().Changed("name") {
				a.Name = "tmp-" + strings.ToLower(rand.Text()[:8]) // never the lasting room
			} else {
				a.nameForStack(cmd, o)
			}
			if err := readFlags(); err != nil {
				return err
			}
			o.Summary, o.Rehearsal, o.Prove = a.JSON || !a.Quiet, verify.IsProbe(args), a.prove
			o.RehearsalPreset = os.Getenv(verify.PresetVar)
			if !a.JSON {
				o.Pulling = os.Stderr
			}
			if o.Detach && !inBackground() {
				return startInBackground(cmd.Context())
			} else if o.Detach {
				unix.CloseOnExec(readyFD)
			}
			r, err := a.room()
			if err != nil {
				return err
			}
			o.Waiting = func() { a.Stress("the room stays up until the commands that joined it end; Ctrl-C ends them") }
			var started room.Started
			ended, err := r.Run(cmd.Context(), o, func(s room.Started) {
				started = s
				if s.New && !a.Quiet && !a.JSON {
					a.sayEarlierPaths(r.Where(), r.Where().EarlierPaths(cmd.Context()))
				}
				if a.sayStarted(r, o, s); o.Detach {
					a.Say("running in the background: %s, %s", r.Command("attach"), r.Command("stop"))
					_ = a.ReportOnStderr(detachedReport{r.Name, r.Project.Root, true, os.Getpid(), orEmpty(s.Published), s.Desktop, s.Notes})
					leaveTerminal()
				}
			})
			if err != nil {
				return err
			}
			a.sayEnded(r, o, ended)
			a.sayIfFull(r)
			_ = a.ReportOnStderr(runReport{ // the status is the command's, whatever happens to standard error
				Room: r.Name, Project: r.Project.Root, Boundary: started.Boundary, Image: started.Image, Notes: slices.Concat(started.Notes, ended.Remarks), Desktop: started.Desktop, Status: ended.Status, Removed: o.Remove,
				Secrets: orEmpty(started.Secrets), Hidden: orEmpty(started.Hidden), LeftOut: started.LeftOut, AsCommitted: started.AsCommitted, BothChanged: orEmpty(started.BothChanged), Stayed: started.Stayed,
				Workspace: r.Mode(), From: started.From, SearchDepth: started.SearchDepth, Changes: ended.Changes, CallOuts: orEmpty(ended.CallOuts), Refused: ended.Refused,
				Stack: r.Stack(), Echoed: ended.Echoes, Joined: started.Joined, TimedOut: ended.TimedOut, Published: orEmpty(started.Published),
			})
			return console.Exit(ended.Status)
		},
	}
	cmd.Flags().SetInterspersed(false) // flags after the command are the command's
	readFlags = runFlags(cmd, &o)
	cmd.Flags().BoolVar(&o.ACP, "acp", false, "the command speaks the Agent Client Protocol: keep the editor's files, terminal and MCP servers from it")
	return cmd
}

type runReport struct {
	Room        string       `json:"room"`
	Project     string       `json:"project"`
	Boundary    string       `json:"boundary"`
	Image       string       `json:"image,omitempty"`
	Notes       []string     `json:"notes,omitempty"`
	Desktop     string       `json:"desktop,omitempty"`
	Stack       policy.Stack `json:"stack"`
	Workspace   mode.Name    `json:"workspace"`
	From        string       `json:"from,omitempty"`
	SearchDepth int          `json:"hidden_depth,omitempty"`
	Status      uint8        `json:"status"`
	Removed     bool         `json:"removed"`
	Secrets     []string     `json:"secrets"`
	Hidden      []string     `json:"hidden"`
	LeftOut     []string     `json:"left_out,omitempty"`
	AsCommitted []string     `json:"as_committed,omitempty"`
	Stayed      string       `json:"stayed,omitempty"`
	BothChanged []string     `json:"both_changed"`
	workspace.Changes
	CallOuts  []workspace.Skip `json:"call_outs"` // only a direct room's
	Refused   []gate.Refused   `json:"refused"`
	Echoed    []string         `json:"echoed"`
	Joined    bool             `json:"joined"`
	TimedOut  bool             `json:"timed_out"`
	Published []room.Published `json:"published"`
}

type detachedReport struct {
	Room      string           `json:"room"`
	Project   string           `json:"project"`
	Detached  bool             `json:"detached"`
	PID       int              `json:"pid"`
	Published []room.Published `json:"published"`
	Desktop   string           `json:"desktop,omitempty"`
	Notes     []string         `json:"notes,omitempty"`
}

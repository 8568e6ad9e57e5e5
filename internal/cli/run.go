package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

func (a *app) run() *cobra.Command {
	var o room.Options
	var nested bool
	var from string
	cmd := &cobra.Command{
		Use:   "run [flags] [--] [COMMAND...]",
		Short: "Run a command, or a shell, in the project's room",
		Long: `Run a command, or a shell, on a private copy of the project. The room lasts between
runs; each start brings in what changed in the project.

A RULE is [METHODS ]HOST[:PORT][/PATH], tcp://HOST:PORT or @preset. It means HTTPS
unless it starts with http://. In a path, * is within one segment and ** is any
number of them. Deny wins.

The exit status is the command's own, 128+N for signal N, 125 if room itself
fails, and 126 or 127 as in a shell.`,
		Example: `  room run                                       # a shell, with no network
  room run claude -p "fix the bug"               # needs ANTHROPIC_API_KEY, never sees it
  room run --allow 'GET *.example.com/**' make   # downloads from one domain
  room run --secret GH_TOKEN@api.github.com gh pr list
  room run --rm --mount ~/data:/data ./check.sh  # a throwaway room`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Command = args; o.Remove && !cmd.Flags().Changed("name") {
				a.name = "tmp-" + strings.ToLower(rand.Text()[:8]) // never the lasting room
			} else if o.Stack == string(policy.Secret) && !cmd.Flags().Changed("name") {
				a.name = o.Stack
			}
			if cmd.Flags().Changed("stack") && o.Stack == "" {
				return errors.New("--stack is empty; use daily or secret")
			}
			if o.Summary = a.json || !a.quiet; cmd.Flags().Changed("nested") {
				o.Nested = &nested
			}
			if cmd.Flags().Changed("from") {
				o.From = &from
			}
			if cmd.Flags().Changed("workspace") && o.Workspace == "" {
				return errors.New("--workspace is empty; use copy, overlay or direct")
			}
			r, err := a.room()
			if err != nil {
				return err
			}
			var started room.Started
			ended, err := r.Run(cmd.Context(), o, func(s room.Started) {
				started = s
				a.sayStarted(r, o, s)
			})
			if err != nil {
				return err
			}
			a.sayEnded(r, o, ended)
			_ = report(a, os.Stderr, runReport{ // the status is the command's, whatever happens to standard error
				Room: r.Name, Project: r.Project.Root, Boundary: o.Boundary, Status: ended.Status, Removed: o.Remove,
				Secrets: orEmpty(started.Secrets), Hidden: orEmpty(started.Hidden), BothChanged: orEmpty(started.BothChanged),
				Workspace: r.Mode(), From: started.From, SearchDepth: started.SearchDepth, Changes: ended.Changes, CallOuts: orEmpty(ended.CallOuts), Refused: ended.Refused,
				Stack: r.Stack(), Echoed: ended.Echoes,
			})
			return exit(ended.Status)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // flags after the command are the command's
	flags.StringArrayVar(&o.Allow, "allow", nil, "let the room reach `RULE`")
	flags.StringArrayVar(&o.Deny, "deny", nil, "refuse `RULE`, whatever allows it")
	flags.StringArrayVar(&o.Secrets, "secret", nil, "use the secret `NAME` of your configuration, or with VAR@RULE send $VAR as a bearer token on RULE")
	flags.StringVar(&o.Stack, "stack", "", "the `STACK` of a new room: daily (the default), or secret to have every request seen and every grant expire")
	flags.StringArrayVar(&o.ConnectTo, "connect-to", nil, "with `HOST:PORT=ADDR:PORT`, send a name to another address; allows nothing")
	flags.StringArrayVar(&o.Env, "env", nil, "pass `VAR[=VALUE]` into the room")
	flags.StringArrayVar(&o.Mounts, "mount", nil, "show `SRC[:DST][:rw]` of the host in the room, read-only unless :rw; sockets in it work")
	flags.StringArrayVar(&o.Hide, "hide", nil, "keep untracked files that match `GLOB` out of the room")
	flags.StringVar(&o.Boundary, "boundary", "process", "the `KIND` of wall: "+strings.Join(room.Boundaries(), ", "))
	flags.StringVar(&o.Workspace, "workspace", "", "the `MODE` of a new room: copy (the default), overlay, or direct for edits that land in the project")
	flags.StringVar(&from, "from", "", "start from the commit `REF`, and stay there until the room is applied")
	flags.BoolVar(&o.CopyIgnored, "copy-ignored", false, "copy large ignored folders too, so that every folder can be renamed")
	flags.BoolVar(&nested, "nested", os.Geteuid() != 0, "let the command make sandboxes of its own (never as root, or in a direct room)")
	flags.BoolVar(&o.Remove, "rm", false, "use a throwaway room; with -n, remove that room at the end")
	return cmd
}

type runReport struct {
	Room        string         `json:"room"`
	Project     string         `json:"project"`
	Boundary    string         `json:"boundary"`
	Stack       policy.Stack   `json:"stack"`
	Workspace   workspace.Mode `json:"workspace"`
	From        string         `json:"from,omitempty"`
	SearchDepth int            `json:"hidden_depth,omitempty"`
	Status      uint8          `json:"status"`
	Removed     bool           `json:"removed"`
	Secrets     []string       `json:"secrets"`
	Hidden      []string       `json:"hidden"`
	BothChanged []string       `json:"both_changed"`
	workspace.Changes
	CallOuts []workspace.Skip `json:"call_outs"` // only a direct room's
	Refused  []gate.Refused   `json:"refused"`
	Echoed   []string         `json:"echoed"`
}

// orEmpty keeps a list a list in JSON.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

func (a *app) sayStarted(r *room.Room, o room.Options, s room.Started) {
	parts := []string{o.Boundary + " boundary", string(r.Mode()) + " workspace", listed("allows", hosts(s.Policy.Allowed()), "no network")}
	if !s.Scoped {
		parts[0] += " (no Landlock scopes on this kernel)"
	}
	if s.From != "" {
		parts[1] += " from " + s.From
	} else if r.Mode() == workspace.Direct {
		parts[1] += " (edits land in the project, and yours meanwhile count as the room's)"
	}
	if len(s.Hidden) > 0 {
		parts[1] += " without " + text.List(s.Hidden)
	}
	if len(s.Policy.Deny) > 0 {
		parts = append(parts, listed("denies", hosts(s.Policy.Deny), ""))
	}
	if r.Stack() != policy.Daily {
		parts = slices.Insert(parts, 0, string(r.Stack())+" stack")
	}
	name := r.Name
	if s.New {
		name += " (new)"
	}
	a.say("%s: %s; %s", name, strings.Join(parts, "; "), listed("secrets", grants(s), "no secrets"))

	if len(s.IdleHides) > 0 {
		a.say("nothing in the project matches --hide %s", text.List(s.IdleHides))
	}
	if s.SearchDepth > 0 {
		a.stress("the project is large, so secrets were looked for only in its top %s; hide deeper ones with --hide GLOB", text.Count(s.SearchDepth, "level"))
	}
	if s.From != "" && o.From == nil {
		a.say("the room stays at that commit, without the project's edits, until %s", r.Command("apply"))
	}
	if len(s.BothChanged) > 0 && r.Mode() == workspace.Direct {
		a.say("you have edited the room's changes to these, so diff and undo now leave them out: %s", text.List(s.BothChanged))
	} else if len(s.BothChanged) > 0 {
		a.say("changed in both the project and the room, which keeps its own: %s", text.List(s.BothChanged))
	}
	a.saySkipped("not copied into the room", s.Skipped)
	for _, remark := range s.Remarks {
		a.say("%s", remark)
	}
}

// grants names each secret, with its limits.
func grants(s room.Started) []string {
	names := slices.Clone(s.Secrets)
	for i, name := range names {
		grant := s.Policy.Grants[slices.IndexFunc(s.Policy.Grants, func(g policy.Grant) bool { return g.Name == name })]
		var limits []string
		if life := s.Policy.Stack.Life(grant); life > 0 {
			limits = append(limits, text.Duration(life))
		}
		if grant.MaxRequests > 0 {
			limits = append(limits, text.Count(int(grant.MaxRequests), "request"))
		}
		if len(limits) > 0 {
			names[i] += " (" + strings.Join(limits, ", ") + ")"
		}
	}
	return names
}

func listed(label string, items []string, otherwise string) string {
	if len(items) == 0 {
		return otherwise
	}
	return label + " " + text.List(items)
}

// hosts names each host once: by its rule, or by how many it has.
func hosts(rules []policy.Rule) []string {
	var names []string
	for i, rule := range rules {
		sameHost := func(other policy.Rule) bool { return other.Host == rule.Host && other.Subdomains == rule.Subdomains }
		if slices.IndexFunc(rules, sameHost) != i {
			continue
		}
		if others := slices.DeleteFunc(slices.Clone(rules), sameHost); len(rules)-len(others) > 1 {
			names = append(names, fmt.Sprintf("%s (%d rules)", rule.Hosts(), len(rules)-len(others)))
		} else {
			names = append(names, rule.String())
		}
	}
	return names
}

func (a *app) sayEnded(r *room.Room, o room.Options, e room.Ended) {
	if len(e.Refused) > 0 {
		var names, rules []string
		for _, refused := range e.Refused {
			if refused.Rule == "" {
				names = append(names, fmt.Sprintf("%s (%s)", refused.Host, refused.Reason))
			} else {
				names, rules = append(names, refused.Host), append(rules, refused.Rule)
			}
		}
		next := ""
		if len(rules) > 0 && o.Remove {
			next = "; to allow one, add --allow " + text.Shell(rules[0])
		} else if len(rules) > 0 {
			next = "; to allow one: " + r.Command("allow", rules[0])
		}
		a.say("refused %s%s", text.List(names), next)
	}
	if len(e.Echoes) > 0 {
		a.stress("%s sent a secret back, which the gate masked; one in another encoding would pass, so narrow its routes", text.List(e.Echoes))
	}
	if e.LogFailure != nil {
		a.stress("the gate's log is incomplete: %v", e.LogFailure)
	}
	changed := text.Count(len(e.Files), "file") + " changed"
	if len(e.Files) == 0 && !o.Remove {
		changed = "no files changed"
	}
	if e.Committed {
		changed += ", with new commits"
	}
	if r.Mode() == workspace.Direct {
		a.sayCallOuts(e.CallOuts)
		for _, s := range e.Skipped {
			a.stress("%.200s: %s", s.Path, s.Reason)
		}
		if e.Ignored > 0 {
			a.say("%s that git ignores changed too, which diff and undo do not cover", text.Count(e.Ignored, "path"))
		}
	} else if !o.Remove {
		a.saySkipped("cannot be applied", e.Skipped)
	}
	switch {
	case o.Remove && r.Mode() == workspace.Direct:
		a.stress("%s; the edits stay in the project, and the room is thrown away with its commits and its undo", changed)
	case o.Remove:
		a.say("%s; the room is thrown away", changed)
	case len(e.Files) == 0 && !e.Committed:
		a.say("%s", changed)
	case r.Mode() == workspace.Direct:
		a.say("%s, in the project itself; next: %s, then %s to accept that or %s to take it back", changed, r.Command("diff"), r.Command("apply"), r.Command("undo"))
	default:
		a.say("%s; next: %s, then %s", changed, r.Command("diff"), r.Command("apply"))
	}
}

func (a *app) saySkipped(label string, skips []workspace.Skip) {
	var items []string
	for _, s := range skips {
		items = append(items, fmt.Sprintf("%.200s (%s)", s.Path, s.Reason))
	}
	if len(items) > 0 {
		a.say("%s: %s", label, text.List(items))
	}
}

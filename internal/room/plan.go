package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/mode"
)

// Options are one run's flags, as the user wrote them.
type Options struct {
	Command                                            []string // none means a shell
	Boundary                                           string   // none means the configuration's, or the stack's
	Image, Engine, Runtime                             string
	Namespace, CarrierImage                            string
	VMM, Disk                                          string
	Desktop                                            bool
	Stack                                              string // none means the room's own, or daily for a new one
	Allow, Deny, Secrets, ConnectTo, Env, Mounts, Hide []string
	Include                                            []string
	Publish, HostPorts                                 []string
	Memory, CPUs, Pids, Timeout                        string // none means no limit
	Detach                                             bool   // the command gets a terminal that can be attached to, in place of this process's streams
	ACP                                                bool   // the command speaks the Agent Client Protocol to an editor
	Ask                                                bool   // a request that no rule allows waits for an answer
	Workspace                                          string // none means the room's own, or a copy for a new one
	From                                               *string
	Nested                                             *bool  // none means wherever it is safe
	Clipboard                                          *bool  // the command may set it; none means that the configuration decides
	CopyIgnored                                        bool   // and lend none
	NoAsk, NoCopyIgnored                               bool   // the flag says false, whatever a file says
	Rehearsal                                          bool   // the room is a StandIn
	RehearsalPreset                                    string `json:"-"` // in a Rehearsal, makes the command an agent
	Summary                                            bool   // the changes are wanted at the end
	Remove                                             bool   // throw the room away at the end
}

func (o Options) setsClipboard() bool { return o.Clipboard != nil && *o.Clipboard }

// nests reports whether a room's workload may make sandboxes of its own.
func (o Options) nests(modeName mode.Name) bool {
	if o.Nested != nil {
		return *o.Nested
	}
	return os.Geteuid() != 0 && !modeName.Traits().InPlace && !all.Traits(o.Boundary).InPlace
}

// A plan is the options, checked and worked out. Making one changes nothing on disk.
type plan struct {
	options Options // with what the configuration adds
	configPlan
	agentPlan
	toolchainPlan
	inPlacePlan
	boundary  boundary.Options
	pending   boundary.Pending  // once the boundary has checked its Config
	imageEnv  map[string]string // once the boundary has started
	limits    boundary.Limits
	timeout   time.Duration
	published []Published
	argv      []string
	policy    policy.Policy
	wanted    []config.Secret // one for each of the policy's grants
	secrets   map[string]secret.Credential
	stored    map[string]fs.FileInfo // the store's files that the secrets were read from
	writable  []string               // all that the room has ever had mounted writable
	fixedMode mode.Name              // if the room exists
	remarks   []string
	upstream  gate.Upstream
	hostRoots func() ([]byte, error)
	authority func() (*gate.Authority, error)
	env       map[string]string   // from the preset and --env
	mounts    []boundary.Mount    // from the preset and --mount
	given     []mount             // from --mount
	covers    []boundary.Mount    // over the secrets in those, once the room is synced
	links     map[string]string   // commands to put on the room's PATH
	hides     map[string][]string // each --hide, as globs
	sync      workspace.SyncOptions
}

func (r *Room) plan(ctx context.Context, o Options) (*plan, error) {
	if err := checkWSL(); err != nil {
		return nil, err
	}
	p := newPlan(o)
	p.beginRoots()
	if err := p.read(r, p.readPreset, p.readToolchains, p.readEnv, p.readUpstream); err != nil {
		return nil, err
	}
	o = p.options
	if o.From != nil {
		var err error
		if p.sync.From, err = r.Project.FindStart(ctx, *o.From); err != nil {
			return nil, err
		}
	}
	if err := p.checkCurrent(r); err != nil {
		return nil, err
	}
	if err := p.checkImages(r); err != nil {
		return nil, err
	}
	config := p.boundaryConfig(r)
	var err error
	if p.pending, err = all.Prepare(ctx, config); err != nil {
		return nil, err
	}
	if err := r.prove(ctx, p, config); err != nil {
		return nil, err
	}
	return p, p.fetchSecrets(ctx, r)
}

func newPlan(o Options) *plan {
	return &plan{options: o, argv: o.Command, env: map[string]string{}, links: map[string]string{}, hides: map[string][]string{}}
}

// A step reads some of the options into the plan.
type step func(*Room, Options) error

// read works out the boundary and the policy, then takes more steps, and last holds the result to the stack's ceiling.
func (p *plan) read(r *Room, more ...step) error {
	first := []step{p.readStack, p.checkStranger, p.readConfig, p.readBoundary, p.readRules, p.readPorts, p.readLimits, p.readGrants, p.readFiles, p.checkInPlace}
	for _, step := range slices.Concat(first, more, []step{p.checkCeiling}) {
		if err := step(r, p.options); err != nil {
			return err
		}
	}
	return nil
}

// readStack looks at the room without its lock, so a run checks the result again when it has that.
func (p *plan) readStack(r *Room, o Options) (err error) {
	existing := r.Peek()
	if p.policy.Stack, err = policy.ParseStack(cmp.Or(o.Stack, string(existing.Stack), string(policy.Daily))); err != nil {
		return err
	}
	p.writable, p.fixedMode = existing.Writable, existing.Workspace
	p.options.Rehearsal = o.Rehearsal && o.Remove && existing.Format == 0
	return p.checkStack(r, existing)
}

// checkCurrent gives state.ErrBusy if another start has meanwhile changed what the plan rests on: it has given the room a
// writable folder, where the plan may look for a program, or made it a room that edits the project, which may not nest.
// It belongs between whatever may have waited and the next program that the host runs.
func (p *plan) checkCurrent(r *Room) error {
	now := r.Peek()
	if !slices.Equal(p.writable, now.Writable) || now.Workspace.Traits().InPlace != p.fixedMode.Traits().InPlace {
		return state.ErrBusy
	}
	return nil
}

func (p *plan) checkStack(r *Room, existing state.Record) error {
	if existing.Stack != "" && existing.Stack != p.policy.Stack {
		return fmt.Errorf("%s was made with --stack %s, which is fixed; use another room with -n NAME, or remove this one with %s", r.Name, existing.Stack, r.Command("rm"))
	}
	return nil
}

func (p *plan) checkCeiling(*Room, Options) error {
	asked := policy.Policy{Allow: p.policy.Allow}
	for _, s := range p.wanted {
		asked.Grants = append(asked.Grants, s.Grant)
	}
	return p.policy.Stack.Check(asked.Allowed())
}

// mode checks the flags that concern the workspace against the room, which may be new.
func (r *Room) mode(o Options, isNew bool) (mode.Name, error) {
	name, err := mode.Parse(cmp.Or(o.Workspace, string(r.record.Workspace), string(mode.Default)))
	if err != nil {
		return "", err
	}
	traits := name.Traits()
	switch {
	case posix.Mac && traits.SharesFiles:
		return "", fmt.Errorf("--workspace %s needs the mounts of Linux; on macOS use copy, which APFS makes of clones", name)
	case traits.SharesFiles && windows().OnDrive(r.Project.Root):
		return "", fmt.Errorf("on a Windows drive a file has several names, so with --workspace %s a room could reach .git and hidden files; use another room with -n NAME --workspace copy, or move the project into Linux", name)
	case !isNew && name != r.record.Workspace:
		return "", fmt.Errorf("%s was made with --workspace %s, which is fixed; use another room with -n NAME, or remove this one with %s", r.Name, r.record.Workspace, r.Command("rm"))
	case o.From != nil && traits.SharesFiles:
		return "", fmt.Errorf("--from needs a copy, and a room with --workspace %s has the project's own files; drop one of the two, or use another room with -n NAME", name)
	case o.Nested != nil && *o.Nested && traits.InPlace:
		return "", errors.New("a direct room cannot have --nested: from a sandbox of its own it could move the project's .git aside; drop the flag, or use --workspace copy")
	}
	return name, nil
}

func (p *plan) readRules(_ *Room, o Options) error {
	allow, errAllow := policy.ParseRules(o.Allow)
	deny, errDeny := policy.ParseRules(o.Deny)
	p.policy.Allow, p.policy.Deny = append(p.policy.Allow, allow...), append(p.policy.Deny, deny...)
	return cmp.Or(errAllow, errDeny)
}

func (p *plan) readFiles(r *Room, o Options) error {
	for _, text := range o.Hide {
		pattern := text
		if strings.HasPrefix(text, "~/") {
			pattern = r.Absolute(text)
		}
		globs, err := r.Project.HidePattern(pattern, r.Dir)
		if err != nil {
			return err
		}
		p.hides[text] = globs
		p.sync.Hide = append(p.sync.Hide, globs...)
	}
	for _, text := range o.Include {
		if strings.HasPrefix(text, "~/") {
			text = r.Absolute(text)
		}
		globs, err := r.Project.IncludePattern(text, r.Dir)
		if err != nil {
			return err
		}
		p.sync.Include = append(p.sync.Include, globs...)
	}
	for _, text := range o.Mounts {
		m, err := r.Where().parseMount(text)
		if err != nil {
			return fmt.Errorf("bad --mount %q: %w", text, err)
		}
		if p.mounts, p.given = append(p.mounts, m.Mount), append(p.given, m); m.Writable {
			hostpath.Distrust(m.Source)
		}
		if rel, ok := strings.CutPrefix(m.Target, r.Project.Root+"/"); ok {
			p.sync.MountPoints = append(p.sync.MountPoints, rel)
		}
	}
	return nil
}

func (p *plan) readEnv(_ *Room, o Options) error {
	for _, variable := range o.Env {
		name, value, given := strings.Cut(variable, "=")
		if !policy.ValidVar(name) {
			return fmt.Errorf("bad --env %q: write VAR or VAR=VALUE, with letters, digits and underscores in VAR", text.Variable(name))
		}
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return fmt.Errorf("--env %s: the variable is not set; export it, or write --env %[1]s=VALUE", text.Variable(name))
			}
		}
		p.env[name] = value
	}
	return nil
}

func (p *plan) readUpstream(_ *Room, o Options) error {
	connectTo, err := gate.ParseConnectTo(o.ConnectTo)
	roots, errRoots := p.hostRoots()
	p.upstream = gate.Upstream{Roots: roots, ConnectTo: connectTo, Proxy: httpproxy.FromEnvironment().ProxyFunc()}
	return cmp.Or(err, errRoots)
}

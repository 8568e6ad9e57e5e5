package room

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// join runs a command in the running room, under that run's policy. It returns control.ErrNotRunning if there is none.
func (r *Room) join(ctx context.Context, o Options, started func(Started)) (Ended, error) {
	if running, err := r.Running(ctx); err != nil || !running {
		return Ended{}, cmp.Or(r.Explain(err), control.ErrNotRunning)
	}
	passed := &plan{env: map[string]string{}}
	timeout, errTimeout := parseTimeout(o.Timeout)
	if err := cmp.Or(passed.readEnv(r, o), errTimeout); err != nil {
		return Ended{}, err
	}
	j := control.Join{Args: o.Command, Own: []string{"PWD=" + r.Dir}, Input: r.host.Console.InputIdentity()}
	flags := o
	flags.Command, flags.Env = nil, nil // which need not be UTF-8
	j.Options, _ = json.Marshal(flags)
	for name, value := range passed.env {
		j.Env = append(j.Env, name+"="+value)
	}
	for _, name := range inheritedVars {
		if value, ok := r.host.lookupEnv(name); ok {
			j.Own = append(j.Own, name+"="+value)
		}
	}
	conn, err := control.Send(ctx, r.Room, control.Request{Join: &j})
	if err != nil {
		return Ended{}, err
	}
	defer conn.Close()
	if err := r.load(); err != nil {
		return Ended{}, err
	}
	command := conn.Reply.Command
	command.Dir = r.inCopy(conn.Reply.Boundary.Boundary, r.Dir)
	o.Clipboard = cmp.Or(o.Clipboard, &conn.Reply.Clipboard) // the terminal is this command's own, so its flag decides
	joiner := supervisor.Joiner{RoomName: r.Name, Command: command, Console: o.openConsole(r.host.Console), Signals: r.host.Signals, Timeout: timeout}
	result, err := supervisor.Join(ctx, conn.UnixConn, joiner, func(event wire.Started) {
		started(Started{Joined: true, Selection: conn.Reply.Boundary, Scoped: event.Scoped, NoLandlock: event.NoLandlock})
	})
	ended := Ended{Result: result, Summary: gate.Summary{Refused: []gate.Refused{}, Echoes: []string{}}}
	if err == nil && !o.Summary { // which would do the same
		r.catchUp(context.WithoutCancel(ctx))
	}
	if ended.Files = []workspace.Change{}; err == nil && o.Summary {
		if failure := r.withWorkspace(context.WithoutCancel(ctx), func(w *workspace.Workspace) error { return ended.sumUp(context.WithoutCancel(ctx), w, r.Mode()) }); failure != nil {
			ended.failedToSumUp(failure)
		}
	}
	return ended, err
}

// admit gives the command for a joining, which may repeat the run's flags and change none.
func (r *run) admit(j control.Join, first wire.Command) (wire.Command, error) {
	var asked Options
	if err := json.Unmarshal(j.Options, &asked); err != nil {
		return first, err
	}
	if r.Rehearsal {
		return first, fmt.Errorf("%s is a room of room verify; use another with -n NAME", r.Name)
	}
	if r.Options.Remove && !asked.Remove {
		return first, fmt.Errorf("%s is thrown away when it ends, and this command's work would be too; if you mean that, add --rm", r.Name)
	}
	if flag := r.differs(asked, variablesOf(j.Own)["PWD"], first.Nested); flag != "" {
		return first, fmt.Errorf("%s is already running, and joining it cannot take %s; drop that, end the room with %s, or start another with -n NAME", r.Name, flag, r.Room.Command("stop"))
	}
	passed := &plan{env: variablesOf(j.Env)}
	var err error
	if first.Shell = len(j.Args) == 0; first.Shell {
		j.Args = r.plan.shellCommand()
	}
	if passed.argv, err = r.plan.joinCommand(r.Room, j.Args, asked.ACP); err != nil {
		return first, err
	}
	for _, s := range r.plan.wanted {
		if err := cmp.Or(passed.checkNames(s), passed.checkUnseen(s, r.plan.secrets[s.Name])); err != nil {
			return first, err
		}
	}
	env := variablesOf(r.environment(r.plan))
	for _, name := range inheritedVars {
		delete(env, name)
	}
	maps.Copy(env, variablesOf(j.Own))
	env["PWD"] = r.inCopy(r.plan.boundary.Boundary, env["PWD"])
	maps.Copy(env, r.plan.env)
	maps.Copy(env, passed.env)
	first.Args, first.Env = r.plan.inRoom(r.Room, passed.argv), listOf(env)
	return first, nil
}

func variablesOf(list []string) map[string]string {
	env := map[string]string{}
	for _, variable := range list {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env
}

// differs names a flag of o that the run does not have. One that would narrow it counts too, since it would not hold.
func (r *run) differs(o Options, dir string, nested bool) string {
	for _, list := range []struct {
		flag        string
		asked, have []string
	}{
		{"--allow", o.Allow, r.Allow}, {"--deny", o.Deny, r.Deny}, {"--secret", o.Secrets, r.Secrets}, {"--connect-to", o.ConnectTo, r.ConnectTo},
		{"--mount", o.Mounts, r.Mounts}, {"--hide", o.Hide, r.Hide}, {"--include", o.Include, r.Include}, {"--publish", o.Publish, r.Publish}, {"--host-port", o.HostPorts, r.HostPorts},
		{"--memory", []string{o.Memory}, []string{"", r.Memory}}, {"--cpus", []string{o.CPUs}, []string{"", r.CPUs}}, {"--pids", []string{o.Pids}, []string{"", r.Pids}},
		{"--boundary", []string{o.Boundary}, []string{"", r.Boundary}}, {"--stack", []string{o.Stack}, []string{"", string(r.record.Stack)}},
		{"--image", []string{o.Image}, []string{"", r.Image, r.plan.boundary.Image}}, {"--engine", []string{o.Engine}, []string{"", r.Engine}}, {"--runtime", []string{o.Runtime}, []string{"", r.Runtime}},
		{"--vmm", []string{o.VMM}, []string{"", r.VMM}}, {"--disk", []string{o.Disk}, []string{"", r.Disk}},
		{"--namespace", []string{o.Namespace}, []string{"", r.Namespace}}, {"--carrier-image", []string{o.CarrierImage}, []string{"", r.CarrierImage}},
		{"--workspace", []string{o.Workspace}, []string{"", string(r.Mode())}},
	} {
		if slices.ContainsFunc(list.asked, func(value string) bool { return !slices.Contains(list.have, value) }) {
			return "another " + list.flag
		}
	}
	switch {
	case o.Nested != nil && *o.Nested != nested:
		return "another --nested"
	case o.From != nil && (r.From == nil || *o.From != *r.From):
		return "another --from"
	case o.Ask && !r.Ask, o.NoAsk && r.Ask:
		return "another --ask"
	case o.CopyIgnored && !r.CopyIgnored, o.NoCopyIgnored && r.CopyIgnored:
		return "another --copy-ignored"
	case dir != r.Dir && slices.ContainsFunc(slices.Concat(o.Mounts, slices.DeleteFunc(slices.Concat(o.Hide, o.Include), isBareName)), func(path string) bool { return !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "~") }):
		return "a relative --mount, --hide or --include from another folder"
	case o.Remove && !r.Options.Remove:
		return "--rm"
	case o.Desktop && !r.Desktop:
		return "--desktop"
	case o.Detach:
		return "-d"
	}
	return ""
}

// isBareName reports whether a glob means the same in every folder.
func isBareName(glob string) bool {
	return !strings.Contains(glob, "/") && strings.Trim(glob, ".") != ""
}

package room

import (
	"cmp"
	"context"
	"fmt"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/control"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/rootfs"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/supervisor"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/changes"
)

// join runs a command in the running room, under that run's policy. It returns control.ErrNotRunning if there is none.
func (r *Room) join(ctx context.Context, o Options, started func(Started)) (Ended, error) {
	if running, err := r.Running(ctx); err != nil || !running {
		return Ended{}, cmp.Or(r.Explain(err), control.ErrNotRunning)
	}
	own, err := settings.ResolveCommand(o.Flags, r.host.lookupEnv)
	if err != nil {
		return Ended{}, err
	}
	j := control.Join{Args: o.Command, Own: []string{"PWD=" + r.Dir}, Input: r.host.Console.InputIdentity()}
	j.Flags = &control.Flags{Settings: o.Flags.Shared(), Detach: o.Detach, ACP: o.ACP, Remove: o.Remove}
	for name, value := range own.Env {
		j.Env = append(j.Env, name+"="+value)
	}
	j.Own = append(j.Own, rootfs.Inherited(r.host.Env)...)
	conn, err := control.Send(ctx, r.Room, control.Request{Join: &j})
	if err != nil {
		return Ended{}, err
	}
	defer conn.Close()
	if !conn.Reply.SawFlags {
		return Ended{}, r.otherRelease()
	}
	if err := r.load(); err != nil {
		return Ended{}, err
	}
	command := conn.Reply.Command
	command.Dir = rootfs.PathInRoom(r.Room, all.Traits(conn.Reply.Boundary.Boundary), r.Dir)
	clipboard := *cmp.Or(own.Clipboard, &conn.Reply.Clipboard) // the terminal is this command's own, so its flag decides
	joiner := supervisor.Joiner{RoomName: r.Name, Command: command, Console: o.openConsole(r.host.Console, clipboard), Signals: r.host.Signals, Timeout: own.Timeout}
	result, err := supervisor.Join(ctx, conn.UnixConn, joiner, func(event wire.Started) {
		started(Started{Joined: true, Selection: conn.Reply.Boundary, Scoped: event.Scoped, NoLandlock: event.NoLandlock})
	})
	ended := Ended{Result: result, Summary: gate.Summary{Refused: []gate.Refused{}, Echoes: []string{}}}
	if err == nil && !o.Summary { // which would do the same
		r.catchUp(context.WithoutCancel(ctx))
	}
	if ended.Files = []changes.Change{}; err == nil && o.Summary {
		if failure := r.withWorkspace(context.WithoutCancel(ctx), func(w *workspace.Workspace) error { return ended.sumUp(context.WithoutCancel(ctx), w, r.Mode()) }); failure != nil {
			ended.failedToSumUp(failure)
		}
	}
	return ended, err
}

// otherRelease refuses a join between releases that cannot check each other's flags, since a flag might then not hold.
func (r *Room) otherRelease() error {
	return fmt.Errorf("%s is running under another release of room, which this one cannot join; end it with %s, or start another with -n NAME", r.Name, r.Command("stop"))
}

// admit gives the command for a joining, which may repeat the run's flags and change none.
func (r *run) admit(j control.Join, first wire.Command) (wire.Command, error) {
	asked := j.Flags
	if asked == nil {
		return first, r.otherRelease()
	}
	if r.probe {
		return first, fmt.Errorf("%s is a room of room verify; use another with -n NAME", r.Name)
	}
	if r.Options.Remove && !asked.Remove {
		return first, fmt.Errorf("%s is thrown away when it ends, and this command's work would be too; if you mean that, add --rm", r.Name)
	}
	dir := rootfs.Variables(j.Own)["PWD"]
	if flag := r.conflict(asked, dir); flag != "" {
		return first, fmt.Errorf("%s is already running, and joining it cannot take %s; drop that, end the room with %s, or start another with -n NAME", r.Name, flag, r.Room.Command("stop"))
	}
	command := j.Args
	first.Shell = len(command) == 0
	if first.Shell {
		command = r.plan.ShellCommand()
	}
	command, err := r.plan.Agent.JoinCommand(command, asked.ACP)
	if err != nil {
		return first, err
	}
	passed := rootfs.Variables(j.Env)
	if err := r.credentials.CheckCommand(command, passed); err != nil {
		return first, err
	}
	first.Args = rootfs.CommandInRoom(r.plan, command)
	first.Env = r.env.For(dir, rootfs.Inherited(j.Own), passed)
	return first, nil
}

// conflict names a flag of a joining command that the run cannot honour, or returns "". The flags were typed in dir.
func (r *run) conflict(asked *control.Flags, dir string) string {
	switch flag := r.plan.Settings.Conflict(asked.Settings, dir); {
	case flag != "":
		return flag
	case asked.Remove && !r.Options.Remove:
		return "--rm"
	case asked.Detach:
		return "-d"
	}
	return ""
}

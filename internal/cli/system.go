//go:build !windows && !aswindows

package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/packaging"
)

// What the command line has on a system that runs rooms.

const mainRoom, homeVar = state.Main, "HOME"

func (a *app) addCommands(root *cobra.Command) {
	root.AddCommand(a.run(), a.diff(), a.apply(), a.sync(), a.undo(), a.export(), a.snapshot(), a.restore(), a.reset(), a.fork(), a.ls(), a.rm(), a.allow(), a.deny(), a.log(), a.secret())
	root.AddCommand(a.init(), a.trust(), a.config(), a.completion(), a.version())
	root.AddCommand(a.recover(), a.adopt(), a.discard())
	root.AddCommand(a.attach(), a.stop(), a.watch())
	root.AddCommand(a.verify(), a.doctor(), a.advise(), a.audit(), a.image())
}

// fit prepares for one command line.
func (a *app) fit(root *cobra.Command, args []string) {
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		a.complete(root)
	}
}

// explainFailure says what an error has besides its message, and gives the exit status.
func explainFailure(err error) int {
	for _, line := range room.Console(err) {
		warn("console: %s", line)
	}
	if failure, ok := errors.AsType[*wire.Failure](err); ok {
		return int(failure.Status)
	}
	if errors.As(err, new(workspace.Finding)) {
		return statusFinding
	}
	return wire.StatusFailed
}

func (a *app) place() (room.Place, error) {
	place, err := room.Locate(a.dir)
	place.Progress, place.Warn = a.progress(), a.interject
	return place, err
}

func (a *app) room() (*room.Room, error) {
	place, err := a.place()
	if err != nil {
		return nil, err
	}
	return place.Room(a.name)
}

// inRoom calls f with the room's workspace, while nobody else can sync or apply it.
func (a *app) inRoom(ctx context.Context, f func(*room.Room, *workspace.Workspace) error) (*room.Room, error) {
	r, err := a.room()
	if err != nil {
		return nil, err
	}
	return r, r.Review(ctx, func(w *workspace.Workspace) error { return f(r, w) })
}

// narrowPath keeps trials and builds from running a program that the project's rooms could have written.
func (a *app) narrowPath() { room.NarrowPaths(a.dir) }

// projectAround gives the top of the project that holds a folder, or "".
func projectAround(dir, home string) string {
	project, _ := workspace.FindProject(dir, home, func(string) bool { return true })
	return project.Root
}

type profileReport struct {
	Program string `json:"program"`
	Profile string `json:"profile"`
}

func (a *app) showProfile() error {
	if posix.Mac {
		return errors.New("AppArmor is only on Linux; drop --apparmor-profile")
	}
	program, err := room.Program()
	if err != nil {
		return err
	}
	profile, err := packaging.AppArmorProfile(program)
	if err != nil {
		return err
	} else if a.json {
		return report(a, os.Stdout, profileReport{program, profile})
	}
	_, err = os.Stdout.WriteString(profile)
	return err
}

var needingAnswers = workspace.NeedingAnswers

package room

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// rescueScript runs in the room, with the project's path and then the writable mounts. It moves each git work tree
// that is in a temporary folder to the home folder, and prints the two paths. Git does not move one to another filesystem.
const rescueScript = `
project=$1; shift
git=$project/.git
if test -f "$git"; then read -r _ git < "$git"; fi
for admin in "$git"/worktrees/*; do
	IFS= read -r pointer < "$admin/gitdir" || continue
	case $pointer in /*) ;; *) pointer=$admin/$pointer;; esac
	tree=$(cd "${pointer%/.git}" && test -f .git && pwd -P) || continue
	case $tree in /tmp/*|/var/tmp/*|/dev/shm/*) ;; *) continue;; esac
	for mount; do case $tree/ in "$mount"/*) continue 2;; esac; done
	kept=$HOME/worktrees/${admin##*/}
	while test -e "$kept"; do kept=$kept+; done
	if mkdir -p "${kept%/*}" && cp -a "$tree" "$kept" && printf 'gitdir: %s\n' "$admin" > "$kept/.git"; then
		printf '%s/.git\n' "$kept" > "$admin/gitdir" && printf '%s\0%s\0' "$tree" "$kept"
	else
		rm -rf "$kept"
	fi
done 2>/dev/null
exit 0
`

// rescueTime is how long the copying may take, unless the room has been told to end.
const rescueTime = 2 * time.Minute

// rescueCommand gives the command that keeps the room's work trees from going with its temporary folders, or nil if there can be none.
func (r *run) rescueCommand(first wire.Command, spec boundary.Spec) *wire.Command {
	if r.Options.Remove || r.plan.traits().InPlace || !r.Project.IsRepository() {
		return nil
	}
	// What a machine has made may not be here yet.
	if !r.plan.traits().Copies && inDir(r.Tree(), func(tree *safefs.Dir) error {
		_, err := tree.Stat(".git/worktrees")
		return err
	}) != nil {
		return nil
	}
	rescue := first
	rescue.Args = wire.Strings{"/bin/sh", "-c", rescueScript, "sh", r.Project.Root}
	rescue.Env = wire.Strings{"HOME=" + r.Home, "PATH=/usr/bin:/bin"}
	rescue.Dir = "/"
	rescue.Shell = false
	for _, m := range spec.Mounts {
		if m.Writable {
			rescue.Args = append(rescue.Args, m.Target)
		}
	}
	return &rescue
}

// rescueWorkTrees runs such a command once all others have ended, and says what it has moved. A review names
// the work trees that it could not move. Only the room's guard makes it fail.
func (s *supervisor) rescueWorkTrees(command *wire.Command) (remarks []string, err error) {
	if command == nil {
		return nil, nil
	}
	s.console.Release() // so that Ctrl-C is a signal again
	limit := rescueTime
	if s.ending || s.timeout > 0 {
		limit = grace
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	printed := make(chan string, 1)
	go func() { printed <- outputOf(s.session, *command) }()
	var beats <-chan time.Time
	if s.guard != nil {
		beats = time.Tick(workspace.Heartbeat)
	}
	for {
		select {
		case output := <-printed:
			for moved := range slices.Chunk(strings.Split(output, "\x00"), 2) {
				if len(moved) == 2 {
					remarks = append(remarks, fmt.Sprintf("the work tree %.300s was in a temporary folder, so the room now has it at ~/worktrees/%.100s", moved[0], path.Base(moved[1])))
				}
			}
			return remarks, nil
		case <-beats:
			if err := s.guard(); err != nil {
				return nil, err
			}
		case sig := <-s.signals:
			if sig == syscall.SIGINT || sig == syscall.SIGTERM {
				return nil, nil
			}
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// outputOf joins a command to a running room, and gives the start of what it prints.
func outputOf(room *wire.Session, command wire.Command) string {
	const most = 4 << 10
	stream, err := room.Open()
	if err != nil {
		return ""
	}
	defer stream.Close()
	if wire.Send(stream, wire.Opening{}) != nil {
		return ""
	}
	session, err := wire.Host(stream)
	if err != nil {
		return ""
	}
	defer session.Close()
	var streams [4]*wire.Stream // control, then the standard ones
	for i := range streams {
		if streams[i], err = session.Open(); err != nil {
			return ""
		}
	}
	if wire.Send(streams[0], wire.Start{Command: command}) != nil {
		return ""
	}
	streams[1].Close()
	output := make(chan []byte, 1)
	go func() {
		start, _ := io.ReadAll(io.LimitReader(streams[2], most))
		output <- start
	}()
	if awaitExit(streams[0], session) != nil {
		session.Close()
	}
	return string(<-output)
}

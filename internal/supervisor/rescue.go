package supervisor

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/wire"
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

// rescueCommand returns the command that keeps a room's git work trees from going with its temporary folders.
// It is confined as the room's first command is.
func rescueCommand(r state.Room, first wire.Command) wire.Command {
	writableMounts := slices.Clone(first.Writable)
	for _, scratch := range boundary.Scratch {
		if i := slices.Index(writableMounts, scratch); i >= 0 { // a second one is a mount
			writableMounts = slices.Delete(writableMounts, i, i+1)
		}
	}
	rescue := first
	rescue.Args = append(wire.Strings{"/bin/sh", "-c", rescueScript, "sh", r.Project.Root}, writableMounts...)
	rescue.Env = wire.Strings{"HOME=" + r.Home, "PATH=/usr/bin:/bin"}
	rescue.Dir = "/"
	rescue.Shell = false
	return rescue
}

// rescueWorkTrees runs a rescueCommand once all other commands have ended, and returns a remark on each work tree that it
// has moved. A review names those that it could not move. It fails only if the room's guard does.
func (s *session) rescueWorkTrees(command wire.Command) ([]string, error) {
	s.console.Release() // so that Ctrl-C is a signal again
	limit := rescueTime
	if s.endsRoom || s.timeout > 0 {
		limit = grace
	}
	overdue := time.After(limit)
	printed := make(chan string, 1)
	go func() { printed <- outputOf(s.guest, command) }()
	heartbeats := s.heartbeats()
	for {
		select {
		case output := <-printed:
			return describeMoves(output), nil
		case <-heartbeats:
			if err := s.guard(); err != nil {
				return nil, err
			}
		case sig := <-s.signals:
			if sig == syscall.SIGINT || sig == syscall.SIGTERM {
				return nil, nil
			}
		case <-overdue:
			return nil, nil
		}
	}
}

// describeMoves turns what rescueScript has printed into remarks.
func describeMoves(output string) (remarks []string) {
	for moved := range slices.Chunk(strings.Split(output, "\x00"), 2) {
		if len(moved) == 2 {
			remarks = append(remarks, fmt.Sprintf("the work tree %.300s was in a temporary folder, so the room now has it at ~/worktrees/%.100s", moved[0], path.Base(moved[1])))
		}
	}
	return remarks
}

// outputOf runs one more command in a running room, and returns the start of what it prints, whether or not it succeeds.
func outputOf(guest *wire.Session, command wire.Command) string {
	stream, err := guest.Open()
	if err != nil {
		return ""
	}
	defer stream.Close()
	if wire.Send(stream, wire.Opening{}) != nil {
		return ""
	}
	var output head
	_ = Exec(context.Background(), stream, wire.Start{Command: command}, strings.NewReader(""), &output)
	return string(output)
}

// A head keeps the first 4 KiB of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const most = 4 << 10
	*h = append(*h, p[:min(len(p), most-len(*h))]...)
	return len(p), nil
}

package room

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/terminal"
	"github.com/agent-room/room/internal/wire"
)

const outcomeFile = state.StartDir + "/outcome.json"

// An Outcome is how a detached run ended. It is kept until the room's next run.
type Outcome struct {
	Format  int       `json:"format"`
	Status  uint8     `json:"status"`
	Ended   time.Time `json:"ended"`
	Problem string    `json:"problem,omitempty"` // of room's own
	Output  []byte    `json:"output"`            // its end
}

// endDetached keeps the outcome, and gives a viewer a moment to take the last of the output.
func (r *run) endDetached(ended Ended, err error) {
	o := Outcome{Format: state.Format, Status: ended.Status, Ended: time.Now().UTC().Truncate(time.Second), Output: r.detached.Replay()}
	switch {
	case err != nil:
		o.Status, o.Problem = wire.StatusFailed, strings.Join(append([]string{err.Error()}, Console(err)...), " | ")
	case ended.TimedOut:
		o.Problem = "it reached --timeout"
	case ended.MemoryKills > 0:
		o.Problem = "processes were killed at --memory"
	}
	_ = state.Write(r.Room.Room, outcomeFile, o) // nobody is there to tell
	r.detached.End(o.Status)
	for deadline := time.Now().Add(2 * time.Second); r.viewers.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

// Attach shows a detached room on this terminal, until its command ends or, with terminal.ErrDetached, the user leaves.
// If the command had ended already, the Outcome has its output.
func (r *Room) Attach(ctx context.Context, detach terminal.Key, attached func()) (Outcome, error) {
	console := terminal.Open()
	running, err := r.Running(ctx)
	if err != nil {
		return Outcome{}, err
	} else if running && !console.Interactive() {
		return Outcome{}, fmt.Errorf("attaching needs a terminal; without one, run a command in the room with %s, or end it with %s", r.Command("run"), r.Command("stop"))
	}
	conn, a, err := r.call(ctx, request{Attach: true})
	if errors.Is(err, errNotRunning) {
		return r.outcome()
	} else if err != nil {
		return Outcome{}, err
	}
	defer conn.Close()
	pid, _ := peer(conn)
	session, err := wire.Host(conn)
	if err != nil {
		return Outcome{}, err
	}
	attached()
	status, err := console.WithClipboard(a.Clipboard).Attach(ctx, session, detach)
	if session.Close(); err != nil {
		if running, _ := r.Running(context.WithoutCancel(ctx)); !running && errors.Is(err, terminal.ErrDetached) {
			err = errGuestGone
		}
		return Outcome{}, err
	}
	if err := r.awaitEnd(ctx, pid); err != nil {
		return Outcome{}, err
	}
	o, _ := r.outcome() // a room that is thrown away has none
	return Outcome{Status: status, Problem: o.Problem}, nil
}

func (r *Room) outcome() (o Outcome, err error) {
	if err := r.load(); err != nil {
		return o, r.explainAbsence(err)
	}
	if o, err = state.Read[Outcome](r.Room, outcomeFile); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is not running; start it in the background with %s", r.Name, r.Command("run", "-d"))
	}
	return o, err
}

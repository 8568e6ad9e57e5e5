package supervisor

import (
	"strings"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/wire"
)

// outcomeFile, in a room's folder, holds an Outcome.
const outcomeFile = state.StartDir + "/outcome.json"

// An Outcome is how a detached run ended. It is kept until the room's next run.
type Outcome struct {
	Format  int       `json:"format"`
	Status  uint8     `json:"status"`
	Ended   time.Time `json:"ended"`
	Problem string    `json:"problem,omitempty"` // a failure of room's own, or a limit that was reached
	Output  []byte    `json:"output"`            // the end of the command's output
}

// ReadOutcome returns the outcome of a room's last run. It fails with fs.ErrNotExist unless that was detached and has ended.
func ReadOutcome(r state.Room) (Outcome, error) { return state.Read[Outcome](r, outcomeFile) }

// Verdict returns the exit status of a run that has ended with this result and error, and the reason for it unless that
// is the command's own.
func (r Result) Verdict(err error) (status uint8, reason string) {
	switch {
	case err != nil:
		return wire.StatusFailed, strings.Join(append([]string{err.Error()}, boundary.Console(err)...), " | ")
	case r.TimedOut:
		return r.Status, "it reached --timeout"
	case r.MemoryKills > 0:
		return r.Status, "processes were killed at --memory"
	}
	return r.Status, ""
}

// endDetached stores the outcome, and gives a viewer a moment to take the last of the output.
func (s *Supervisor) endDetached(result Result, err error) {
	outcome := Outcome{Format: state.Format, Ended: time.Now().UTC().Truncate(time.Second), Output: s.detached.Replay()}
	outcome.Status, outcome.Problem = result.Verdict(err)
	_ = state.Write(s.config.Room, outcomeFile, outcome) // nobody is there to be told of a failure
	s.detached.End(outcome.Status)
	deadline := time.Now().Add(2 * time.Second)
	for s.viewers.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
}

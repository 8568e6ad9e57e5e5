package state

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/statefile"
)

// summaryFile caches what is known of a stopped room's work, so that a list need not scan it. Whoever takes the room's lock
// may change that work, and so deletes the file. No operation has to remember to.
const summaryFile = "summary.json"

// ReadSummary returns what SaveSummary has stored, unless the room has been locked since. It needs no lock.
func ReadSummary[T any](r Room) (summary T, ok bool) {
	data, err := os.ReadFile(r.Path(summaryFile))
	return summary, err == nil && json.Unmarshal(data, &summary) == nil
}

// SaveSummary stores a summary if it can. The caller holds the lock, and changes nothing more before it releases that.
func SaveSummary[T any](r Room, summary T) {
	if data, err := json.Marshal(summary); err == nil {
		_ = statefile.WriteCache(r.Path(summaryFile), data, 0o600) // the room is then scanned again
	}
}

func forgetSummary(folder string) { _ = os.Remove(filepath.Join(folder, summaryFile)) } // there need be none

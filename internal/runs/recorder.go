package runs

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/agent-room/room/internal/statefile"
)

// A Recorder writes the record of one run, and its output. The zero value is ready for Begin, and may be used concurrently.
// Nothing is flushed, so that starts stay fast: after a power cut, the last run can show as killed.
type Recorder struct {
	mu     sync.Mutex
	entry  entry
	file   *os.File      // nil unless Begin has succeeded
	output *outputWriter // nil unless output is being kept
	lost   error         // why some output was not kept
}

// Begin records that a command has begun in the room in a folder. The caller holds the room's lock.
// If it fails, the room has no record of a last run, and the other methods do nothing.
func (r *Recorder) Begin(folder string, command []string, background bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	dir := filepath.Join(folder, Dir)
	r.entry = entry{Run: Run{Command: append([]string{}, command...), Background: background, Started: now()}}
	err := r.create(dir)
	if err != nil { // an earlier run must not pass for this one
		_ = os.Remove(filepath.Join(dir, foregroundFile))
		_ = os.Remove(filepath.Join(dir, backgroundFile))
		r.closeFiles()
	}
	return err
}

// create writes and locks the record under another name, so that no reader finds it empty or free.
func (r *Recorder) create(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	name := foregroundFile
	if r.entry.Background {
		name = backgroundFile
		if r.output, err = newOutputWriter(dir, keptOutput); err != nil {
			return err
		}
		r.entry.Number = r.output.current.run
	}
	draft := filepath.Join(dir, "draft")
	if r.file, err = os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
		return err
	}
	if err := (statefile.ByteLock{File: r.file}).TryLock(); err != nil {
		return err
	}
	if err := json.NewEncoder(r.file).Encode(r.entry); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(dir, name)); err != nil || !r.entry.Background {
		return err
	}
	if err := os.Remove(filepath.Join(dir, foregroundFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// Write keeps a background run's output. It never fails, since the command must go on: a loss becomes the run's Reason.
func (r *Recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.output != nil {
		r.lost = cmp.Or(r.lost, r.output.write(p))
	}
	return len(p), nil
}

// End records how the run has ended. Readers see that after Close.
func (r *Recorder) End(status uint8, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		return
	}
	if r.lost != nil {
		reason = cmp.Or(reason, "some of its output could not be kept: "+r.lost.Error())
	}
	r.entry.Ended = now()
	r.entry.Status = &status
	r.entry.Reason = reason
	_ = json.NewEncoder(r.file).Encode(r.entry) // the run then shows as killed
}

// Close lets those who wait for the run go on.
func (r *Recorder) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeFiles()
}

func (r *Recorder) closeFiles() {
	if r.output != nil {
		r.output.file.Close()
	}
	r.file.Close()
	r.output, r.file = nil, nil
}

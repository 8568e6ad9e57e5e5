package apply

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/store"
)

// intentFile holds the IntentRecord in the room's state. Rooms on disk have it under this name.
const intentFile = "litter"

// An IntentRecord lists what a Writer may leave in the project if it is killed.
type IntentRecord struct {
	Staged []string        // the temporary files
	Moves  []store.RefMove // the refs that git is about to lock
	Since  int64           // when the last of Moves began, in Unix nanoseconds
}

func (w *Writer) recordIntent() error { return store.WriteGob(w.Workspace, intentFile, w.IntentRecord) }

// RecoverWriter cleans up after a Writer that was killed, if there was one. Locking the project waits for any git
// command that has outlived it.
func RecoverWriter(ctx context.Context, w *store.Workspace) error {
	if _, err := w.State.Stat(intentFile); err != nil {
		return nil //nolint:nilerr // there is none
	}
	dead, err := LockProject(w)
	if err != nil {
		return err
	}
	if _, err := store.ReadGob(w, intentFile, &dead.IntentRecord); err != nil {
		dead.lock.Close()
		return err
	}
	for _, m := range dead.Moves {
		if r, ok := w.RepoAt(m.At); ok {
			removeStaleLocks(r, m, time.Unix(0, dead.Since))
		}
	}
	return dead.Finish(ctx)
}

// cleanUp removes what the intent record lists, closes the apply record, and last removes the intent record.
func (w *Writer) cleanUp(ctx context.Context) error {
	for _, name := range w.Staged {
		_ = w.Host.Remove(name) // most have been put in place
	}
	var err error
	for _, m := range w.Moves {
		if r, ok := w.RepoAt(m.At); ok {
			removeStagedIndex(r)
			err = errors.Join(err, releaseQuarantine(r))
			flushNames(r, m.Ref)
		}
	}
	if err = errors.Join(err, w.closeRecord(ctx)); err != nil {
		return err
	}
	return w.State.RemoveAll(intentFile)
}

// flushNames flushes the folders in which git has put a ref and an index in place. Git flushes only the files.
func flushNames(r store.Repo, ref string) {
	for _, path := range []string{r.GitDir, filepath.Join(r.CommonDir, filepath.Dir(ref)), filepath.Join(r.CommonDir, "objects/pack")} {
		if dir, err := safefs.Open(path); err == nil {
			_ = dir.Flush(".") // the ref has moved either way
			dir.Close()
		}
	}
}

// removeStaleLocks removes the locks of a git that was killed in a move: those that are from that
// moment, hold nothing but the move's commits, and do not go away by themselves.
func removeStaleLocks(r store.Repo, m store.RefMove, since time.Time) {
	const early, late, patience = 2 * time.Second, time.Minute, 500 * time.Millisecond
	for _, file := range []string{
		filepath.Join(r.CommonDir, m.Ref), filepath.Join(r.GitDir, "HEAD"),
		filepath.Join(r.CommonDir, "packed-refs"), filepath.Join(r.CommonDir, "reftable/tables.list"),
	} {
		info, err := os.Lstat(file + ".lock")
		if err != nil || info.ModTime().Before(since.Add(-early)) || info.ModTime().After(since.Add(late)) {
			continue
		}
		time.Sleep(min(patience, patience-time.Since(info.ModTime())))
		data, _ := os.ReadFile(file + ".lock")
		again, _ := os.Lstat(file + ".lock")
		if os.SameFile(info, again) && slices.Contains([]string{"", m.Old, m.New}, strings.TrimSpace(string(data))) {
			os.Remove(file + ".lock")
		}
	}
}

package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

const litterFile = "litter"

// litter is what a writer that is killed may leave in the project.
type litter struct {
	Staged []string
	Moves  []move // the refs that git is about to lock
	Since  int64  // from when
}

func (w *writer) noteLitter() error { return writeGob(w.Workspace, litterFile, w.litter) }

// clearLitter deals with a writer that was killed. Taking a turn waits for any git that has outlived it.
func (w *Workspace) clearLitter(ctx context.Context) error {
	if _, err := w.state.Stat(litterFile); err != nil {
		return nil //nolint:nilerr // there is none
	}
	dead, err := w.takeTurn()
	if err != nil {
		return err
	}
	if _, err := readGob(w, litterFile, &dead.litter); err != nil {
		dead.lock.Close()
		return err
	}
	for _, m := range dead.Moves {
		if r, ok := w.repoAt(m.At); ok {
			r.removeStaleLocks(m, time.Unix(0, dead.Since))
		}
	}
	return dead.end(ctx)
}

func (w *writer) clear(ctx context.Context) error {
	for _, name := range w.Staged {
		_ = w.host.Remove(name) // most have been put in place
	}
	var err error
	for _, m := range w.Moves {
		if r, ok := w.repoAt(m.At); ok {
			r.removeStagedIndex()
			err = errors.Join(err, r.releaseQuarantine())
			r.flushNames(m.Ref)
		}
	}
	if err = errors.Join(err, w.closeApplication(ctx)); err != nil {
		return err
	}
	return w.state.RemoveAll(litterFile)
}

// flushNames flushes the folders in which git has put a ref and an index in place. Git flushes only the files.
func (r repo) flushNames(ref string) {
	for _, path := range []string{r.gitDir, filepath.Join(r.commonDir, filepath.Dir(ref)), filepath.Join(r.commonDir, "objects/pack")} {
		if dir, err := safefs.Open(path); err == nil {
			_ = dir.Flush(".") // the ref has moved either way
			dir.Close()
		}
	}
}

// removeStaleLocks removes the locks of a git that was killed in a move: those that are from that
// moment, hold nothing but the move's commits, and do not go away by themselves.
func (r repo) removeStaleLocks(m move, since time.Time) {
	const early, late, patience = 2 * time.Second, time.Minute, 500 * time.Millisecond
	for _, file := range []string{
		filepath.Join(r.commonDir, m.Ref), filepath.Join(r.gitDir, "HEAD"),
		filepath.Join(r.commonDir, "packed-refs"), filepath.Join(r.commonDir, "reftable/tables.list"),
	} {
		info, err := os.Lstat(file + ".lock")
		if err != nil || info.ModTime().Before(since.Add(-early)) || info.ModTime().After(since.Add(late)) {
			continue
		}
		time.Sleep(min(patience, patience-time.Since(info.ModTime())))
		data, _ := os.ReadFile(file + ".lock")
		if again, _ := os.Lstat(file + ".lock"); os.SameFile(info, again) && slices.Contains([]string{"", m.Old, m.New}, strings.TrimSpace(string(data))) {
			os.Remove(file + ".lock")
		}
	}
}

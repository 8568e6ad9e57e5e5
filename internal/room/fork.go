package room

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace"
)

// Fork makes a new room with this one's files, or those of one of its snapshots, and with its home
// folder and rules. It returns what it could not copy.
func (r *Room) Fork(ctx context.Context, name, snapshot string) (fork *Room, skipped []workspace.Skip, err error) {
	if err := checkName("room name", name); err != nil {
		return nil, nil, err
	}
	fork = &Room{Place: r.Place, Name: name, dir: filepath.Join(r.rooms(), name)}
	exists := workspace.Findingf("there is already a room named %s; choose another name, or remove it with %s", name, fork.Command("rm"))
	if !errors.Is(fork.load(), errNoRoom) {
		return nil, nil, exists
	}
	err = r.Review(ctx, func(w *workspace.Workspace) error {
		l, err := fork.lock(ctx, true)
		if err != nil {
			return err
		}
		defer l.close()
		if !errors.Is(fork.load(), errNoRoom) {
			return exists
		}
		if skipped, err = r.fill(ctx, w, fork, snapshot); err != nil {
			_ = erase(fork.dir) // or the next new room does
		}
		return err
	})
	return fork, skipped, r.explainState(err)
}

func (r *Room) fill(ctx context.Context, w *workspace.Workspace, fork *Room, snapshot string) ([]workspace.Skip, error) {
	if err := empty(fork.dir); err != nil {
		return nil, err
	}
	skipped, err := w.Fork(ctx, fork.dir, snapshot, homeDir, besideDir)
	if err != nil {
		return nil, err
	}
	rules, err := os.ReadFile(filepath.Join(r.dir, rulesFile))
	if err == nil {
		err = inDir(fork.dir, func(dir *safefs.Dir) error { return dir.WriteFile(rulesFile, rules) })
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	fork.record = r.record
	fork.record.Created, fork.record.Seed = time.Now().UTC().Truncate(time.Second), rand.Text()
	fork.record.Workspace = r.Mode().OfFork()
	return skipped, writeState(fork.dir, recordFile, fork.record)
}

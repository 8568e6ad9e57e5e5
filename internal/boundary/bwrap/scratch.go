package bwrap

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/engine"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
)

// errNoSize is the failure of a bubblewrap before 0.7, whose in-memory folders could each take half of the host's memory.
var errNoSize = errors.New("bubblewrap cannot bound a folder in memory; install 0.7 or later")

const scratchPrefix = "scratch-"

// startOnDisk starts a new bubblewrap with folders on disk in place of those in memory. They go when the run ends.
func (p *pending) startOnDisk(ctx context.Context, request boundary.Request, layout engine.Layout) (*boundary.Instance, error) {
	s, err := newScratch(request.Dir)
	if err != nil {
		return nil, err
	}
	var instance *boundary.Instance
	if layout.Mounts, err = s.back(layout.Mounts); err == nil {
		instance, err = p.start(ctx, request, layout)
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	stop := instance.Stop
	instance.Stop = func() error {
		defer s.remove()
		return stop()
	}
	return instance, nil
}

// A scratch is one run's folder on disk. It is locked while it is in use, since a job may run beside the room.
type scratch struct {
	path string
	lock *os.File
}

// newScratch makes a scratch in dir, and removes those that killed runs have left there.
func newScratch(dir string) (scratch, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return scratch{}, err
	}
	parent, err := safefs.Open(dir)
	if err != nil {
		return scratch{}, err
	}
	defer parent.Close()
	turn, err := parent.Lock() // This keeps a new folder from being taken for a leftover before it is locked.
	if err != nil {
		return scratch{}, err
	}
	defer turn.Close()
	names, _ := parent.Names() // what cannot be listed goes with the room
	for _, name := range names {
		if !strings.HasPrefix(name, scratchPrefix) {
			continue
		}
		if left, err := claim(filepath.Join(dir, name)); err == nil {
			left.remove()
		}
	}
	name := scratchPrefix + rand.Text()
	if err := parent.Mkdir(name, 0o700); err != nil {
		return scratch{}, err
	}
	return claim(filepath.Join(dir, name))
}

// claim fails if a run has the folder.
func claim(path string) (scratch, error) {
	lock, err := os.Open(path)
	if err != nil {
		return scratch{}, err
	}
	if err := statefile.TryLock(lock); errors.Is(err, statefile.ErrLocked) { // Other errors are ignored, since not every filesystem can lock.
		lock.Close()
		return scratch{}, err
	}
	return scratch{path, lock}, nil
}

// back gives each mount that would be in memory a new folder as its source.
func (s scratch) back(mounts []boundary.Mount) ([]boundary.Mount, error) {
	mounts = slices.Clone(mounts)
	for i, m := range mounts {
		if m.Source != "" {
			continue
		}
		dir := filepath.Join(s.path, strconv.Itoa(i))
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
		if err := os.Chmod(dir, os.ModeSticky|0o777); err != nil {
			return nil, err
		}
		mounts[i].Source = dir
	}
	return mounts, nil
}

func (s scratch) remove() {
	defer s.lock.Close()
	if parent, err := safefs.Open(filepath.Dir(s.path)); err == nil {
		defer parent.Close()
		_ = parent.RemoveAll(filepath.Base(s.path)) // If this fails, a later start tries again.
	}
}

package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agent-room/room/internal/statefile"
)

// A Lock gives one process a room's state for one operation. The kernel releases it when its holder dies, however that happens.
type Lock struct{ file *os.File }

// The lock file has two locks, of one byte each.
const (
	stateByte   = 0 // held for one operation on the room's state
	runningByte = 1 // held by the supervisor for a whole run, and taken only while stateByte is held
)

// ErrBusy means that another process came first, and that the same call may succeed later. It wraps statefile.ErrLocked.
var ErrBusy = fmt.Errorf("cannot have the room: %w", statefile.ErrLocked)

// Acquire waits for the lock of the room in folder. It fails with ErrNoRoom if there is no such folder.
func Acquire(ctx context.Context, folder string) (lock *Lock, err error) {
	err = statefile.Retry(ctx, func() (err error) {
		lock, err = TryAcquire(folder)
		return err
	})
	return lock, err
}

// Create is Acquire, and first makes the folder if need be.
func Create(ctx context.Context, folder string) (lock *Lock, err error) {
	err = statefile.Retry(ctx, func() error {
		err := os.MkdirAll(folder, 0o700)
		if err == nil {
			lock, err = TryAcquire(folder)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNoRoom) { // another command has just removed an empty folder
			return ErrBusy
		}
		return err
	})
	return lock, err
}

// TryAcquire is Acquire, and fails with ErrBusy where that would wait.
func TryAcquire(folder string) (*Lock, error) {
	lock, err := tryAcquireToLook(folder)
	if err == nil {
		forgetSummary(folder)
	}
	return lock, err
}

// tryAcquireToLook is TryAcquire for a caller that changes nothing.
func tryAcquireToLook(folder string) (*Lock, error) {
	file, err := os.OpenFile(filepath.Join(folder, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoRoom
	} else if err != nil {
		return nil, err
	}
	l := &Lock{file}
	if err := l.take(stateByte); err != nil {
		l.Close()
		return nil, err
	}
	// The last holder may have removed the room, or been killed and left a container that is still being removed.
	if l.unlinked() || !l.Running() && engineBusy(folder) {
		l.Close()
		return nil, ErrBusy
	}
	return l, nil
}

// unlinked reports whether the locked file is no longer the room's lock file.
func (l *Lock) unlinked() bool {
	locked, _ := l.file.Stat()
	current, _ := os.Stat(l.file.Name())
	return !os.SameFile(locked, current)
}

// engineBusy reports whether a container of the room in folder still exists.
// The process that will remove a container holds a lock on that container's folder in EngineDir until it has.
func engineBusy(folder string) bool {
	entries, _ := os.ReadDir(filepath.Join(folder, EngineDir)) // there need be none
	for _, entry := range entries {
		held, err := statefile.TryLockDir(filepath.Join(folder, EngineDir, entry.Name()))
		if err == nil {
			held.Close()
		} else if errors.Is(err, statefile.ErrLocked) {
			return true
		}
	}
	return false
}

func (l *Lock) at(offset int64) statefile.ByteLock {
	return statefile.ByteLock{File: l.file, Offset: offset}
}

func (l *Lock) take(offset int64) error {
	switch err := l.at(offset).TryLock(); {
	case errors.Is(err, statefile.ErrLocked):
		return ErrBusy
	case err != nil:
		return fmt.Errorf("cannot lock %s: %w; set XDG_STATE_HOME to a folder on a local disk", l.file.Name(), err)
	}
	return nil
}

// Running reports whether the holder of another Lock supervises the room.
func (l *Lock) Running() bool { return l.at(runningByte).HeldElsewhere() }

// MarkRunning makes the holder the room's supervisor until Close. It fails with ErrBusy if the room has one.
func (l *Lock) MarkRunning() error { return l.take(runningByte) }

// Yield lets other commands at the room's state, while the room stays marked as running.
func (l *Lock) Yield() { _ = l.at(stateByte).Unlock() }

// Resume waits to have the room's state again after Yield.
func (l *Lock) Resume(ctx context.Context) error {
	return statefile.Retry(ctx, func() error { return l.take(stateByte) })
}

// Close releases the state, and ends the mark of a running room.
func (l *Lock) Close() { l.file.Close() }

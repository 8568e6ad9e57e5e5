package room

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/boundary/container"
	"github.com/agent-room/room/internal/posix"
)

// A lock is a room's lock file. The kernel releases it when its holder dies, however that happens.
type lock struct{ file *os.File }

// The file's two locks, a byte each.
const (
	stateByte   = 0 // held for one operation on the room's state
	runningByte = 1 // held by the supervisor for a whole run; taken only under the first
)

var errBusy = errors.New("the room is in use")

// tryLock locks the state of the room in dir. With create, it makes the folder if need be.
func tryLock(dir string, create bool) (*lock, error) {
	if create {
		if err := os.MkdirAll(dir, 0o700); errors.Is(err, fs.ErrNotExist) {
			return nil, errBusy
		} else if err != nil {
			return nil, err
		}
	}
	name := filepath.Join(dir, lockFile)
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	switch {
	case errors.Is(err, fs.ErrNotExist) && create:
		return nil, errBusy
	case errors.Is(err, fs.ErrNotExist):
		return nil, errNoRoom
	case err != nil:
		return nil, err
	}
	l := &lock{file}
	if err = l.set(stateByte, unix.F_WRLCK); err == nil {
		// The last holder may have removed the room, or been killed and left a container that is still being removed.
		locked, _ := file.Stat()
		if current, _ := os.Stat(name); os.SameFile(locked, current) && (l.running() || !container.Kept(filepath.Join(dir, engineDir))) {
			return l, nil
		}
		err = errBusy
	}
	l.close()
	return nil, err
}

// patiently repeats an attempt until the room is not busy.
func patiently(ctx context.Context, attempt func() error) error {
	for {
		if err := attempt(); !errors.Is(err, errBusy) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (r *Room) lock(ctx context.Context, create bool) (l *lock, err error) {
	err = patiently(ctx, func() (err error) {
		l, err = tryLock(r.dir, create)
		return err
	})
	return l, err
}

func (l *lock) set(offset int64, kind int16) error {
	err := unix.FcntlFlock(l.file.Fd(), posix.SetLock, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
	switch {
	case errors.Is(err, unix.EAGAIN):
		return errBusy
	case err != nil:
		return fmt.Errorf("cannot lock %s: %w; set XDG_STATE_HOME to a folder on a local disk", l.file.Name(), err)
	}
	return nil
}

// running reports whether another process supervises the room.
func (l *lock) running() bool {
	query := unix.Flock_t{Type: unix.F_WRLCK, Start: runningByte, Len: 1}
	return unix.FcntlFlock(l.file.Fd(), posix.GetLock, &query) != nil || query.Type != unix.F_UNLCK
}

func (l *lock) close() { l.file.Close() }

package removed

import (
	"context"
	"slices"
	"time"

	"github.com/agent-room/room/internal/state"
)

const (
	// KeptFor is how long a removed room is kept, if there is space.
	KeptFor = 14 * 24 * time.Hour
	// KeptBytes is the space that the removed rooms of all projects get. Those that do not fit go early.
	KeptBytes = 10e9
	// keptAtLeast is the time of a room that goes early. With less, one removal could take back what the one before
	// it has just promised.
	keptAtLeast = 24 * time.Hour
)

// CutShort reports whether the room goes early for lack of space.
func (r Room) CutShort() bool { return r.Expires.Before(r.Removed.Add(KeptFor)) }

// Expire deletes the removed rooms of every project whose time is over, and what a killed deletion has left.
// What it cannot delete now is left to the next call.
func Expire(p state.Place) {
	for _, project := range projectFolders(p) {
		folders, _ := state.Subfolders(project)
		for _, folder := range folders {
			eraseIfExpired(folder)
		}
		tidy(project)
	}
}

func eraseIfExpired(folder string) {
	if !expired(folder) {
		return
	}
	lock, err := state.TryAcquire(folder)
	if err != nil {
		return
	}
	defer lock.Close()
	if expired(folder) {
		_ = erase(folder)
	}
}

func expired(folder string) bool {
	r, ok := read(folder)
	return !ok || r.newer == nil && time.Now().After(r.Expires)
}

// MakeSpace deletes the rooms that have expired. It then shortens the time of the oldest ones until the rest fit into
// KeptBytes, and returns those.
func MakeSpace(ctx context.Context, p state.Place) []Room {
	Expire(p)
	displaced := []Room{}
	for _, r := range overLimit(ListAll(p), KeptBytes) {
		lock, err := r.Lock(ctx)
		if err != nil { // the next removal tries again
			continue
		}
		r.Expires = r.Removed.Add(keptAtLeast)
		if r.save() == nil {
			displaced = append(displaced, r)
		}
		lock.Close()
	}
	if len(displaced) > 0 {
		Expire(p)
	}
	return displaced
}

// overLimit returns the oldest of the rooms that have their full time, as many as must go for the others to fit into limit.
func overLimit(rooms []Room, limit int64) []Room {
	rooms = slices.DeleteFunc(rooms, func(r Room) bool { return r.newer != nil || r.CutShort() })
	var total int64
	for i, r := range slices.Backward(rooms) {
		total += r.Disk
		if total > limit {
			return rooms[:i+1]
		}
	}
	return nil
}

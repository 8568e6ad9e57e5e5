// Package prune removes what no longer serves: rooms with no work, expired removals and stale caches.
package prune

import (
	"context"
	"errors"
	"time"

	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/room"
	"github.com/agent-room/room/internal/stale"
)

// A List holds what prune removes: rooms of one project, and the expired removals and stale caches of all.
type List struct {
	Rooms   []string       `json:"rooms"`
	Expired []removed.Room `json:"expired"`
	Caches  []stale.File   `json:"caches"`
	Staying []Staying      `json:"staying"`
	Kept    []*room.Kept   `json:"kept"` // what is kept of Rooms, once they are removed
	Done    bool           `json:"done"`
}

// Staying names a room that prune leaves alone.
type Staying struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Empty reports whether there is nothing to remove.
func (p List) Empty() bool { return len(p.Rooms)+len(p.Expired)+len(p.Caches) == 0 }

// Run finds what can go, and removes it if agrees says so. Each room is removed as Room.Remove does it, so one that has
// been started or got work meanwhile stays. Run goes on after a failure, and returns what it has removed.
func Run(ctx context.Context, p room.Place, agrees func(List) bool) (List, error) {
	p.Project.Writable = p.WritableByRooms(p.Rooms())
	found, err := find(ctx, p)
	if err != nil || !found.Empty() && !agrees(found) {
		return found, err
	}
	done := found
	done.Done = true
	done.Rooms = []string{}
	var failed error
	for _, name := range found.Rooms {
		kept, err := remove(ctx, p, name)
		if err != nil {
			failed = errors.Join(failed, err)
			continue
		}
		done.Rooms = append(done.Rooms, name)
		done.Kept = append(done.Kept, kept)
	}
	removed.Expire(p.Place)
	p.EraseUnfinished()
	for _, file := range found.Caches {
		failed = errors.Join(failed, file.Remove())
	}
	return done, failed
}

func find(ctx context.Context, p room.Place) (List, error) {
	found := List{Rooms: []string{}, Expired: []removed.Room{}, Caches: stale.Find(p.State), Staying: []Staying{}, Kept: []*room.Kept{}}
	for _, gone := range removed.ListAll(p.Place) {
		if gone.Problem == "" && time.Now().After(gone.Expires) {
			found.Expired = append(found.Expired, gone)
		}
	}
	names, err := p.Names()
	for _, name := range names {
		r, reason := p.Room(name)
		if reason == nil {
			reason = room.CheckRemovable(ctx, r)
		}
		if reason == nil {
			found.Rooms = append(found.Rooms, name)
		} else {
			found.Staying = append(found.Staying, Staying{name, reason.Error()})
		}
	}
	return found, errors.Join(err, context.Cause(ctx))
}

func remove(ctx context.Context, p room.Place, name string) (*room.Kept, error) {
	r, err := p.Room(name)
	if err != nil {
		return nil, err
	}
	return r.Remove(ctx, false)
}

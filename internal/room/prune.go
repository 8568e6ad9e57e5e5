package room

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/stale"
	"github.com/agent-room/room/internal/state"
)

// A Pruning lists what prune removes: rooms of one project, and the expired removals and stale caches of all.
type Pruning struct {
	Rooms   []string       `json:"rooms"`
	Expired []removed.Room `json:"expired"`
	Caches  []stale.File   `json:"caches"`
	Staying []Staying      `json:"staying"`
	Kept    []*Kept        `json:"kept"` // what is kept of Rooms, once they are removed
	Done    bool           `json:"done"`
}

// Staying names a room that prune leaves alone.
type Staying struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Empty reports whether there is nothing to remove.
func (p Pruning) Empty() bool { return len(p.Rooms)+len(p.Expired)+len(p.Caches) == 0 }

// Prune finds what can go, and removes it if agrees says so. Each room is removed as Room.Remove does it, so one that has
// been started or got work meanwhile stays. Prune goes on after a failure, and returns what it has removed.
func Prune(ctx context.Context, p Place, agrees func(Pruning) bool) (Pruning, error) {
	p.Project.Writable = p.WritableByRooms(p.Rooms())
	found, err := findPruning(ctx, p)
	if err != nil || !found.Empty() && !agrees(found) {
		return found, err
	}
	done := found
	done.Done = true
	done.Rooms = []string{}
	var failed error
	for _, name := range found.Rooms {
		kept, err := p.open(p.Named(name)).Remove(ctx, false)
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

func findPruning(ctx context.Context, p Place) (Pruning, error) {
	found := Pruning{Rooms: []string{}, Expired: []removed.Room{}, Caches: stale.Find(p.State), Staying: []Staying{}, Kept: []*Kept{}}
	for _, gone := range removed.ListAll(p.Place) {
		if gone.Problem == "" && time.Now().After(gone.Expires) {
			found.Expired = append(found.Expired, gone)
		}
	}
	names, err := p.Names()
	for _, name := range names {
		r := p.open(p.Named(name))
		reason := r.locked(ctx, func(l *state.Lock) error {
			if l.Running() {
				return fmt.Errorf("%s is running", name)
			}
			return r.checkApplied(ctx, l)
		})
		if reason == nil {
			found.Rooms = append(found.Rooms, name)
		} else {
			found.Staying = append(found.Staying, Staying{name, reason.Error()})
		}
	}
	return found, errors.Join(err, context.Cause(ctx))
}

package mirror

import (
	"cmp"
	"fmt"
	"path"

	"github.com/agent-room/room/internal/safefs"
)

// A Refuge is an empty folder for the guest's work that has no place in its tree.
type Refuge struct {
	Path  string
	Shown string // its path as the user knows it
}

func (r Refuge) describe(name string) string { return path.Join(r.Shown, name) }

// open gives a side that stands for a tree, and writes to the Refuge.
func (r Refuge) open(t Tree, haven string) (*side, error) {
	dir, err := safefs.Open(r.Path)
	if err != nil {
		return nil, fmt.Errorf("there is no place for the room's version of %s: %w", t.Path, err)
	}
	return &side{Tree: t, dir: dir, haven: haven, known: map[string]stamp{}, aside: map[string]string{}}, nil
}

// nextHaven names the tree that is about to be added. Two may have the same last name.
func (h *Host) nextHaven(t Tree) string {
	return fmt.Sprintf("%d-%.60s", len(h.sides), path.Base(t.Path))
}

// shelter saves the guest's version of a tree that is one file, beside which nothing may be written.
func (c *committer) shelter(s step) error {
	refuge, err := c.Refuge.open(c.Tree, c.haven)
	if err != nil {
		return err
	}
	defer refuge.dir.Close()
	if err = (&committer{arrival: c.arrival, side: refuge}).stage(temporary, s, true); err == nil {
		err = refuge.dir.Rename(temporary, refuge.dir, c.haven)
	}
	if err != nil {
		return cmp.Or(err, refuge.dir.Remove(temporary))
	}
	when := "too"
	if c.Resumed { // by an earlier sync, for all that is known
		when = "since the run began"
	}
	c.clashes = append(c.clashes, fmt.Sprintf("%s has changed on the host %s, %s %s", c.Path, when, Clash, c.Refuge.describe(c.haven)))
	return nil
}

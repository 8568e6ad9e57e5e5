package mirror

import (
	"cmp"
	"fmt"
	"path"

	"github.com/agent-room/room/internal/safefs"
)

// A LostAndFound is an empty folder for the guest's work that has no place in its tree.
type LostAndFound struct {
	Path  string
	Shown string // Shown is the folder's path as the user knows it.
}

func (r LostAndFound) describe(name string) string { return path.Join(r.Shown, name) }

// open returns a treeState that stands for the tree t, and writes to the LostAndFound.
func (r LostAndFound) open(t Tree, foundName string) (*treeState, error) {
	dir, err := safefs.Open(r.Path)
	if err != nil {
		return nil, fmt.Errorf("there is no place for the room's version of %s: %w", t.Path, err)
	}
	return &treeState{Tree: t, dir: dir, foundName: foundName, known: map[string]stamp{}, diverted: map[string]string{}}, nil
}

// nextFoundName gives the tree that is about to be added its name in the LostAndFound. The name has the tree's index,
// because two trees may have the same base name.
func (h *Host) nextFoundName(t Tree) string {
	return fmt.Sprintf("%d-%.60s", len(h.states), path.Base(t.Path))
}

// saveToLostAndFound keeps the guest's version of a tree that is one file and has changed on the host too. Nothing may be
// written beside such a file.
func (c *committer) saveToLostAndFound(s step) error {
	lostAndFound, err := c.LostAndFound.open(c.Tree, c.foundName)
	if err != nil {
		return err
	}
	defer lostAndFound.dir.Close()
	if err = (&committer{batch: c.batch, treeState: lostAndFound}).stage(tempName, s, true); err == nil {
		err = lostAndFound.dir.Rename(tempName, lostAndFound.dir, c.foundName)
	}
	if err != nil {
		return cmp.Or(err, lostAndFound.dir.Remove(tempName))
	}
	when := "too"
	if c.Resumed { // The change may have been an earlier sync's.
		when = "since the run began"
	}
	c.conflicts = append(c.conflicts, fmt.Sprintf("%s has changed on the host %s, %s %s", c.Path, when, conflictPhrase, c.LostAndFound.describe(c.foundName)))
	return nil
}

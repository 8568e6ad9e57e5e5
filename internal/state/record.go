package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/workspace/mode"
)

// Format is the version of everything in a room's folder.
const Format = 3

// A Record is what a room remembers about itself between runs. It is stored in RecordFile.
type Record struct {
	Format    int          `json:"format"`
	Project   string       `json:"project"`
	Stack     policy.Stack `json:"stack"`
	Workspace mode.Name    `json:"workspace"`
	Created   time.Time    `json:"created"`
	Seed      string       `json:"seed"`                 // from which the placeholders of secrets are derived
	Writable  []string     `json:"writable,omitempty"`   // every host path that the room has ever had mounted writable
	NoOverlay bool         `json:"no_overlay,omitempty"` // an overlay has failed to mount, so ignored folders are copied

	// Selection is the boundary of the room's last run, which its jobs use too. The zero value is the default boundary.
	boundary.Selection
}

// NewRecord returns the record of a room that is made now.
func (r Room) NewRecord(stack policy.Stack, modeName mode.Name) Record {
	return Record{
		Format:    Format,
		Project:   r.Project.Root,
		Stack:     stack,
		Workspace: modeName,
		Created:   time.Now().UTC().Truncate(time.Second),
		Seed:      rand.Text(),
	}
}

// Load reads the room's record, and fails with ErrNoRoom if there is none. With any other error it returns as much as it
// could read.
func (r Room) Load() (Record, error) {
	record, err := Read[Record](r, RecordFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, ErrNoRoom
	}
	return record, err
}

// Peek is Load for a caller that does not hold the lock, and leaves any error to a later Load. A new room has the zero Record.
func (r Room) Peek() Record {
	record, _ := r.Load()
	return record
}

// Save stores the room's record. The caller holds the lock.
func (r Room) Save(record Record) error { return Write(r, RecordFile, record) }

// Read reads a JSON file in a room's folder that has the room's Format. If the file is damaged, the error names the way out.
func Read[T any](r Room, name string) (T, error) {
	value, err := statefile.Schema[T]{Format: Format}.Read(r.Path(name))
	if errors.Is(err, statefile.ErrDamaged) {
		err = fmt.Errorf("%w; save what you need from its folder, then run %s", err, r.Command("rm", "--force"))
	}
	return value, err
}

// Write stores a JSON file in a room's folder, whole or not at all. It makes any folder that the name has.
func Write[T any](r Room, name string, value T) error {
	data, err := statefile.Schema[T]{Format: Format}.Encode(value)
	if err != nil {
		return err
	}
	dir, err := safefs.Open(r.Folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.WriteFile(name, data); err != nil {
		return err
	}
	return dir.Flush(".")
}

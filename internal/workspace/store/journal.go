package store

import (
	"context"
	"encoding/base64"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
)

// An JournalRecord is a change that a sync is about to make in the room. Without a record of it, a sync
// that is killed would leave the project's edits looking like the room's.
//
// The journal is a folder with a symbolic link for each, whose target is the record. A link reaches the
// disk before the change that follows it, with no flush.
type JournalRecord struct {
	Name  string
	Entry Entry // zero for a removal
}

func (i JournalRecord) encode() string {
	return base64.StdEncoding.EncodeToString(appendEntry(nil, i.Entry)) + " " + i.Name
}

func decodeJournalRecord(text string) (JournalRecord, bool) {
	encoded, name, _ := strings.Cut(text, " ")
	record, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(record) != entrySize || name == "" {
		return JournalRecord{}, false
	}
	return JournalRecord{name, readEntry(record)}, true
}

// A Journal lists the changes that a sync has begun in the room since the manifest was last written.
type Journal struct{ w *Workspace }

// Journal returns the room's journal.
func (w *Workspace) Journal() Journal { return Journal{w} }

// Add records that a path is about to get the entry e, or with a zero entry to be removed.
func (j Journal) Add(name string, e Entry) error {
	number, err := j.nextNumber()
	if err != nil {
		return err
	}
	file, text := fmt.Sprintf("%s/%09d", journalFile, number), JournalRecord{name, e}.encode()
	if j.w.State.Symlink(text, file) == nil {
		return nil
	}
	return j.w.State.WriteFile(file, []byte(text)) // it may be too long for a link
}

// nextNumber numbers an intent, and for the first one begins the journal.
func (j Journal) nextNumber() (int, error) {
	j.w.journal.Lock()
	defer j.w.journal.Unlock()
	if j.w.journal.intents == 0 {
		if err := errors.Join(j.w.Unflushed().Mark(CopiesMark), j.w.State.Mkdir(journalFile, 0o755)); err != nil {
			return 0, err
		}
	}
	j.w.journal.intents++
	return j.w.journal.intents, nil
}

// clear is for when the manifest has all that the journal says.
func (j Journal) clear() error {
	j.w.journal.Lock()
	defer j.w.journal.Unlock()
	j.w.journal.intents = 0
	return j.w.State.RemoveAll(journalFile)
}

func (j Journal) read() (intents []JournalRecord) {
	if file, _, err := j.w.State.OpenFile(journalFile); err == nil { // in format 2 it is one stream of gob
		defer file.Close()
		for decoder := gob.NewDecoder(file); ; {
			var i JournalRecord
			if decoder.Decode(&i) != nil { // the end, or where the kill cut it
				return intents
			}
			intents = append(intents, i)
		}
	}
	entries, _ := j.w.State.Glance(journalFile)
	slices.SortFunc(entries, func(a, b safefs.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		record, err := content.Open(j.w.State, journalFile+"/"+e.Name)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(record) // or it does not decode
		record.Close()
		if i, ok := decodeJournalRecord(string(text)); ok {
			intents = append(intents, i)
		}
	}
	return intents
}

// Recover takes into the manifest the intents of a killed sync that were carried out.
func (j Journal) Recover(context.Context) error {
	if _, err := j.w.State.Stat(journalFile); err != nil {
		return nil //nolint:nilerr // there is none
	}
	begun := j.w.State.Born(journalFile)
	_, powerCut := j.w.Unflushed().Stale(CopiesMark)
	for _, i := range j.read() {
		done, info, _ := content.Matches(j.w.Tree, i.Name, i.Entry.Base, content.NoInfo)
		switch {
		case i.Entry.Base.Kind == content.Absent && (done || info.Mode.IsDir()):
			delete(j.w.Files, i.Name)
		case done:
			i.Entry.Room = content.SettledInfo(info)
			j.w.Files[i.Name] = i.Entry
		case powerCut && info.Ctime >= begun && j.w.Tree.LacksPart(i.Name, i.Entry.Base.Size):
			i.Entry.Room = info // by which the repair knows it for torn
			j.w.Files[i.Name] = i.Entry
		}
	}
	return j.w.Checkpoint()
}

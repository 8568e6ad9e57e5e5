package store

import (
	"context"
	"encoding/base64"
	"encoding/gob"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
)

// A JournalRecord is a change that a sync is about to make in the room. Without a record of it, a sync
// that is killed would leave the project's edits looking like the room's.
//
// The journal is a folder with a symbolic link for each, whose target is the record. A link reaches the
// disk before the change that follows it, with no flush.
type JournalRecord struct {
	Name  string
	Entry Entry // zero for a removal
}

func (r JournalRecord) encode() string {
	return base64.StdEncoding.EncodeToString(appendEntry(nil, r.Entry)) + " " + r.Name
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
	file := fmt.Sprintf("%s/%09d", journalFile, number)
	text := JournalRecord{name, e}.encode()
	if j.w.State.Symlink(text, file) == nil {
		return nil
	}
	return j.w.State.WriteFile(file, []byte(text)) // it may be too long for a link
}

// nextNumber returns the number for a new record, and for the first one makes the journal's folder.
func (j Journal) nextNumber() (int, error) {
	j.w.journal.Lock()
	defer j.w.journal.Unlock()
	if j.w.journal.records == 0 {
		if err := j.w.Unflushed().Mark(CopiesMark); err != nil {
			return 0, err
		}
		if err := j.w.State.Mkdir(journalFile, 0o755); err != nil {
			return 0, err
		}
	}
	j.w.journal.records++
	return j.w.journal.records, nil
}

// clear removes the journal, once the manifest has all that it says.
func (j Journal) clear() error {
	j.w.journal.Lock()
	defer j.w.journal.Unlock()
	j.w.journal.records = 0
	return j.w.State.RemoveAll(journalFile)
}

// read returns the journal's records in order. It leaves out any that a kill has cut short.
func (j Journal) read() (records []JournalRecord) {
	if file, _, err := j.w.State.OpenFile(journalFile); err == nil {
		defer file.Close()
		return readGobJournal(file)
	}
	entries, _ := j.w.State.Glance(journalFile)
	slices.SortFunc(entries, func(a, b safefs.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		source, err := content.Open(j.w.State, journalFile+"/"+e.Name)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(source) // or it does not decode
		source.Close()
		if record, ok := decodeJournalRecord(string(text)); ok {
			records = append(records, record)
		}
	}
	return records
}

// readGobJournal reads the journal of a room of format 2, which is one stream of gob.
func readGobJournal(file io.Reader) (records []JournalRecord) {
	decoder := gob.NewDecoder(file)
	for {
		var record JournalRecord
		if decoder.Decode(&record) != nil { // the end, or where the kill cut it
			return records
		}
		records = append(records, record)
	}
}

// Recover takes into the manifest those changes of a killed sync that were carried out.
func (j Journal) Recover(context.Context) error {
	if _, err := j.w.State.Stat(journalFile); err != nil {
		return nil //nolint:nilerr // there is none
	}
	begun := j.w.State.Born(journalFile)
	_, powerCut := j.w.Unflushed().Stale(CopiesMark)
	for _, record := range j.read() {
		name, e := record.Name, record.Entry
		done, info, _ := content.Matches(j.w.Tree, name, e.Base, content.NoInfo)
		switch {
		case e.Base.Kind == content.Absent && (done || info.Mode.IsDir()):
			delete(j.w.Files, name)
		case done:
			e.Room = content.SettledInfo(info)
			j.w.Files[name] = e
		case powerCut && info.Ctime >= begun && safefs.LacksPart(j.w.Tree, name, e.Base.Size):
			e.Room = info // by this, package repair knows that the file is torn
			j.w.Files[name] = e
		}
	}
	return j.w.Checkpoint()
}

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

// An Intent is a change that a sync is about to make in the room. Without a record of it, a sync
// that is killed would leave the project's edits looking like the room's.
//
// The journal is a folder with a symbolic link for each, whose target is the record. A link reaches the
// disk before the change that follows it, with no flush.
type Intent struct {
	Name  string
	Entry Entry // zero for a removal
}

func (i Intent) Encode() string {
	return base64.StdEncoding.EncodeToString(appendEntry(nil, i.Entry)) + " " + i.Name
}

func DecodeIntent(text string) (Intent, bool) {
	encoded, name, _ := strings.Cut(text, " ")
	record, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(record) != entrySize || name == "" {
		return Intent{}, false
	}
	return Intent{name, readEntry(record)}, true
}

func (w *Workspace) Intend(name string, e Entry) error {
	number, err := w.nextIntent()
	if err != nil {
		return err
	}
	file, text := fmt.Sprintf("%s/%09d", journalFile, number), Intent{name, e}.Encode()
	if w.State.Symlink(text, file) == nil {
		return nil
	}
	return w.State.WriteFile(file, []byte(text)) // it may be too long for a link
}

// nextIntent numbers an intent, and for the first one begins the journal.
func (w *Workspace) nextIntent() (int, error) {
	w.journal.Lock()
	defer w.journal.Unlock()
	if w.journal.intents == 0 {
		if err := errors.Join(w.MarkUnflushed(CopiesMark), w.State.Mkdir(journalFile, 0o755)); err != nil {
			return 0, err
		}
	}
	w.journal.intents++
	return w.journal.intents, nil
}

// endJournal is for when the manifest has all that the journal says.
func (w *Workspace) endJournal() error {
	w.journal.Lock()
	defer w.journal.Unlock()
	w.journal.intents = 0
	return w.State.RemoveAll(journalFile)
}

func (w *Workspace) readJournal() (intents []Intent) {
	if file, _, err := w.State.OpenFile(journalFile); err == nil { // in format 2 it is one stream of gob
		defer file.Close()
		for decoder := gob.NewDecoder(file); ; {
			var i Intent
			if decoder.Decode(&i) != nil { // the end, or where the kill cut it
				return intents
			}
			intents = append(intents, i)
		}
	}
	entries, _ := w.State.Glance(journalFile)
	slices.SortFunc(entries, func(a, b safefs.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		record, err := content.Open(w.State, journalFile+"/"+e.Name)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(record) // or it does not decode
		record.Close()
		if i, ok := DecodeIntent(string(text)); ok {
			intents = append(intents, i)
		}
	}
	return intents
}

// ReplayJournal takes into the manifest the intents of a killed sync that were carried out.
func (w *Workspace) ReplayJournal(context.Context) error {
	if _, err := w.State.Stat(journalFile); err != nil {
		return nil //nolint:nilerr // there is none
	}
	begun := w.State.Born(journalFile)
	_, powerCut := w.StaleMark(CopiesMark)
	for _, i := range w.readJournal() {
		done, info, _ := content.Holds(w.Tree, i.Name, i.Entry.Base, content.NoInfo)
		switch {
		case i.Entry.Base.Kind == content.Absent && (done || info.Mode.IsDir()):
			delete(w.Files, i.Name)
		case done:
			i.Entry.Room = content.Settled(info)
			w.Files[i.Name] = i.Entry
		case powerCut && info.Ctime >= begun && w.Tree.LacksPart(i.Name, i.Entry.Base.Size):
			i.Entry.Room = info // by which the repair knows it for torn
			w.Files[i.Name] = i.Entry
		}
	}
	return w.Write()
}

package workspace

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
)

// An intent is a change that a sync is about to make in the room. Without a record of it, a sync
// that is killed would leave the project's edits looking like the room's.
//
// The journal is a folder with a symbolic link for each, whose target is the record. A link reaches the
// disk before the change that follows it, with no flush.
type intent struct {
	Name  string
	Entry entry // zero for a removal
}

func (i intent) encode() string {
	return base64.StdEncoding.EncodeToString(appendEntry(nil, i.Entry)) + " " + i.Name
}

func decodeIntent(text string) (intent, bool) {
	encoded, name, _ := strings.Cut(text, " ")
	record, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(record) != entrySize || name == "" {
		return intent{}, false
	}
	return intent{name, readEntry(record)}, true
}

func (w *Workspace) intend(name string, e entry) error {
	number, err := w.nextIntent()
	if err != nil {
		return err
	}
	file, text := fmt.Sprintf("%s/%09d", journalFile, number), intent{name, e}.encode()
	if w.state.Symlink(text, file) == nil {
		return nil
	}
	return w.state.WriteFile(file, []byte(text)) // it may be too long for a link
}

// nextIntent numbers an intent, and for the first one begins the journal.
func (w *Workspace) nextIntent() (int, error) {
	w.journal.Lock()
	defer w.journal.Unlock()
	if w.journal.intents == 0 {
		if err := errors.Join(w.markUnflushed(copiesMark), w.state.Mkdir(journalFile, 0o755)); err != nil {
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
	return w.state.RemoveAll(journalFile)
}

func (w *Workspace) readJournal() (intents []intent) {
	if file, _, err := w.state.OpenFile(journalFile); err == nil { // in format 2 it is one stream of gob
		defer file.Close()
		for decoder := gob.NewDecoder(file); ; {
			var i intent
			if decoder.Decode(&i) != nil { // the end, or where the kill cut it
				return intents
			}
			intents = append(intents, i)
		}
	}
	entries, _ := w.state.Glance(journalFile)
	slices.SortFunc(entries, func(a, b safefs.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		record, err := openSource(w.state, journalFile+"/"+e.Name)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(record) // or it does not decode
		record.Close()
		if i, ok := decodeIntent(string(text)); ok {
			intents = append(intents, i)
		}
	}
	return intents
}

// replayJournal takes into the manifest the intents of a killed sync that were carried out.
func (w *Workspace) replayJournal(context.Context) error {
	if _, err := w.state.Stat(journalFile); err != nil {
		return nil //nolint:nilerr // there is none
	}
	begun := w.state.Born(journalFile)
	_, powerCut := w.staleMark(copiesMark)
	for _, i := range w.readJournal() {
		done, info, _ := holds(w.tree, i.Name, i.Entry.Base, noInfo)
		switch {
		case i.Entry.Base.Kind == absent && (done || info.Mode.IsDir()):
			delete(w.Files, i.Name)
		case done:
			i.Entry.Room = settled(info)
			w.Files[i.Name] = i.Entry
		case powerCut && info.Ctime >= begun && w.tree.LacksPart(i.Name, i.Entry.Base.Size):
			i.Entry.Room = info // by which the repair knows it for torn
			w.Files[i.Name] = i.Entry
		}
	}
	return w.write()
}

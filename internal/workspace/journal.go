package workspace

import (
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
)

// An intent is a change that a sync is about to make in the room. Without a record of it, a sync
// that is killed would leave the project's edits looking like the room's.
type intent struct {
	Name  string
	Entry entry // zero for a removal
}

func (w *Workspace) intend(name string, e entry) error {
	w.journal.Lock()
	defer w.journal.Unlock()
	if w.journal.file == nil {
		file, err := w.state.Create(journalFile, 0o644)
		if err != nil {
			return err
		}
		w.journal.file, w.journal.encoder = file, gob.NewEncoder(file)
	}
	return w.journal.encoder.Encode(intent{name, e})
}

func (w *Workspace) closeJournal() {
	if w.journal.file != nil {
		w.journal.file.Close()
		w.journal.file = nil
	}
}

// replayJournal takes into the manifest the intents of a killed sync that were carried out.
func (w *Workspace) replayJournal(context.Context) error {
	file, _, err := w.state.OpenFile(journalFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	for decoder := gob.NewDecoder(file); ; {
		var i intent
		if decoder.Decode(&i) != nil { // the end, or where the kill cut it
			return w.write()
		}
		done, info, _ := holds(w.tree, i.Name, i.Entry.Base, noInfo)
		if i.Entry.Base.Kind == absent && (done || info.Mode.IsDir()) {
			delete(w.Files, i.Name)
		} else if done {
			w.Files[i.Name] = i.Entry
		}
	}
}

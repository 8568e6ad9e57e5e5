package workspace

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/agent-room/room/internal/safefs"
)

// The manifest and each bulk's listing are this line, then gob, which unlike JSON keeps names that are not UTF-8.
const manifestHeader = "room manifest 1\n"

type manifest struct {
	Files       map[string]entry
	Hide        []string        // the patterns of the last sync
	Hidden      map[string]bool // the project's paths that were left out then
	MountPoints []string        // files that the boundary may have made then
	Git         gitState
}

// An entry is one path's base.
type entry struct {
	Base content
	// What each side looked like while it was known to equal the base. Zero means that it must be read.
	Host, Room safefs.Info
	// An ignored file is synced, and is no change unless the room stops ignoring it. An ignored folder is a bulk.
	Ignored bool
	Forced  bool // ignore rules do not count: the room added it by force, or edited it before they matched
	InGit   bool // the base is among the borrowed objects
}

func (e entry) isBulk() bool { return e.Ignored && e.Base.Kind == folder }

// watched reports whether any difference from the entry is a change.
func (e entry) watched() bool { return !e.Ignored && e.Base.Kind.isFile() }

func readGob[T any](w *Workspace, name string, into *T) error {
	data, err := w.state.ReadFile(name, math.MaxInt64)
	if err != nil {
		return err
	}
	body, ok := bytes.CutPrefix(data, []byte(manifestHeader))
	if !ok || gob.NewDecoder(bytes.NewReader(body)).Decode(into) != nil {
		return w.damaged()
	}
	return nil
}

func writeGob[T any](w *Workspace, name string, value T) error {
	buffer := bytes.NewBufferString(manifestHeader)
	if err := gob.NewEncoder(buffer).Encode(value); err != nil {
		return err
	}
	return w.state.WriteFile(name, buffer.Bytes())
}

func (w *Workspace) damaged() error {
	return fmt.Errorf("the room's manifest is missing or damaged; save what you need from %s, then run %s", Tree(w.dir), w.command("rm", "--force"))
}

func (w *Workspace) load() error {
	w.Files = map[string]entry{}
	if err := readGob(w, manifestFile, &w.manifest); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := w.state.Stat(treeDir); err == nil {
		return w.damaged()
	}
	w.fresh = true
	for _, name := range []string{treeDir, objectsDir, baseDir} {
		if err := w.state.Mkdir(name, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) save() error {
	if err := writeGob(w, manifestFile, &w.manifest); err != nil {
		return err
	}
	w.closeJournal()
	if err := w.state.RemoveAll(journalFile); err != nil {
		return err
	}
	return w.pruneBase()
}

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
func (w *Workspace) replayJournal() error {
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
			return w.save()
		}
		done, info, _ := holds(w.tree, i.Name, i.Entry.Base, safefs.Info{})
		if i.Entry.Base.Kind == absent && (done || info.Mode.IsDir()) {
			delete(w.Files, i.Name)
		} else if done {
			w.Files[i.Name] = i.Entry
		}
	}
}

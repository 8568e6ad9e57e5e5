package view

import (
	"bytes"
	"encoding/gob"
	"errors"
	"math"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/xmaps"
)

// These are the names beside the copy.
const (
	ceilingFile = ".git"
	recordFile  = ".record"
	stagedFile  = ".staged"
)

const ceilingText = "This file is not valid on purpose. It keeps git from looking for a repository above a room's view.\n"

// A record lists what has been put in the view. Anything else there is an edit, so a lost record loses nothing.
type record struct {
	Name   string // of the copy's folder, which changes with the room's name
	Copies map[string]copyRecord
}

type copyRecord struct {
	Source  safefs.Info // the room's file when it was copied
	Copy    safefs.Info // the copy while it was known to have the Content
	Content content.Digest
}

// A folder is an open view.
type folder struct {
	record
	view       View
	top, files *safefs.Dir
	aside      *safefs.Dir // made for the first edit
	changed    bool        // the record is not saved
}

// openFolder opens a view, and makes whatever it lacks.
func openFolder(v View) (_ *folder, err error) {
	if err := os.MkdirAll(v.Dir, 0o700); err != nil {
		return nil, err
	}
	f := &folder{view: v}
	if f.top, err = safefs.Open(v.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.close()
		}
	}()
	if err := f.top.WriteFile(ceilingFile, []byte(ceilingText)); err != nil {
		return nil, err
	}
	if data, err := f.top.ReadFile(recordFile, math.MaxInt64); err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&f.record) != nil {
		f.record = record{}
	}
	xmaps.Ensure(&f.Copies)
	if f.Name != v.Name && f.Name != "" {
		if err := f.top.Replace(f.Name, v.Name); err != nil && !safefs.Absent(err) {
			return nil, err
		}
	}
	f.changed = f.Name != v.Name
	f.Name = v.Name
	if err := f.top.Mkdir(v.Name, 0o755); err != nil {
		return nil, err
	}
	f.files, err = f.top.Sub(v.Name)
	return f, err
}

func (f *folder) close() {
	for _, dir := range []*safefs.Dir{f.top, f.files, f.aside} {
		if dir != nil {
			dir.Close()
		}
	}
}

func (f *folder) save() error {
	if !f.changed {
		return nil
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(f.record); err != nil {
		return err
	}
	return f.top.WriteFile(recordFile, data.Bytes())
}

// has reports whether something is at a name, and the room's file has not changed since it was copied there.
func (f *folder) has(name string, source safefs.Info) bool {
	if f.Copies[name].Source != source {
		return false
	}
	_, err := f.files.Stat(name)
	return err == nil
}

// isEdited reports whether something is at a name, and is not what was put there.
func (f *folder) isEdited(name string) bool {
	c, recorded := f.Copies[name]
	same, info, err := content.Matches(f.files, name, c.Content, c.Copy)
	if same && recorded && info != c.Copy && info.Settled() { // then it need not be read again
		c.Copy = info
		f.Copies[name] = c
		f.changed = true
	}
	absent := err == nil && info == content.NoInfo || errors.Is(err, syscall.ENAMETOOLONG)
	return !same && !absent
}

// edited lists the copies that are not what was put there.
func (f *folder) edited() []string {
	return slices.DeleteFunc(xmaps.SortedKeys(f.Copies), func(name string) bool { return !f.isEdited(name) })
}

// stage writes the next file beside the copy, so that an editor never sees half of one.
func (f *folder) stage(data content.Source) (content.Digest, error) {
	if err := f.top.RemoveAll(stagedFile); err != nil {
		return content.Digest{}, err
	}
	return data.Create(f.top, stagedFile, nil)
}

// place gives the staged file its name. It moves aside the edits that are in the way.
func (f *folder) place(name string, c copyRecord) error {
	if err := f.makeFolder(relpath.Parent(name)); err != nil {
		return err
	}
	there, info, _ := content.Matches(f.files, name, c.Content, content.NoInfo)
	onlyTouched := f.Copies[name].Content == c.Content && info != content.NoInfo // then an edit can stay
	if !there && !onlyTouched {
		if f.isEdited(name) {
			if err := f.moveAside(name); err != nil {
				return err
			}
		}
		if err := f.top.Rename(stagedFile, f.files, name); err != nil {
			return err
		}
	}
	f.Copies[name] = c
	f.changed = true
	return nil
}

// makeFolder makes a folder and its parents. It moves aside an edit that has the place of one.
func (f *folder) makeFolder(name string) error {
	info, err := f.files.Stat(name)
	switch {
	case name == "." || err == nil && info.Mode.IsDir():
		return nil
	case err == nil:
		err = f.moveAside(name)
	default:
		err = f.makeFolder(relpath.Parent(name))
	}
	if err != nil {
		return err
	}
	return f.files.Mkdir(name, 0o755)
}

// drop takes a copy out of the view, with the folders that are then empty.
func (f *folder) drop(name string) error {
	if _, recorded := f.Copies[name]; !recorded {
		return nil
	}
	if f.isEdited(name) {
		if err := f.moveAside(name); err != nil {
			return err
		}
	} else if err := f.files.Remove(name); err != nil && !safefs.Absent(err) {
		return err
	}
	delete(f.Copies, name)
	f.changed = true
	f.dropEmptyParents(name)
	return nil
}

func (f *folder) dropEmptyParents(name string) {
	for dir := relpath.Parent(name); dir != "." && f.files.RemoveDir(dir) == nil; {
		dir = relpath.Parent(dir)
	}
}

// moveEditsAside leaves in the view only what was put there.
func (f *folder) moveEditsAside() error {
	folders := map[string]bool{}
	for name := range f.Copies {
		relpath.AddParents(folders, name)
	}
	var visit func(dir string) error
	visit = func(dir string) error {
		entries, err := f.files.List(dir, nil)
		for _, entry := range entries {
			switch name := relpath.Join(dir, entry.Name); {
			case entry.Mode.IsDir() && folders[name]:
				err = visit(name)
			case entry.Mode.IsDir() && f.files.RemoveDir(name) == nil: // an empty one holds no work
			case f.isEdited(name):
				err = f.moveAside(name)
			}
			if err != nil {
				break
			}
		}
		return err
	}
	return visit(".")
}

// moveAside moves an edit out of the view, to the same path in a new folder.
func (f *folder) moveAside(name string) error {
	if f.aside == nil {
		if err := os.MkdirAll(f.view.Aside, 0o700); err != nil {
			return err
		}
		dir, err := os.MkdirTemp(f.view.Aside, time.Now().Format("20060102-150405-"))
		if err != nil {
			return err
		}
		if f.aside, err = safefs.Open(dir); err != nil {
			return err
		}
	}
	if err := f.aside.MkdirAll(relpath.Parent(name)); err != nil {
		return err
	}
	return f.files.Rename(name, f.aside, name)
}

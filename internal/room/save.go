package room

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
)

// Saved says where rules were written.
type Saved struct {
	File  string
	Holds bool   // false if they wait for the file to be trusted
	Rules *Rules // the room's, if there is one yet
}

// SaveRules is AddRules that also writes them to the project's file or the user's, and needs no room. If either would
// refuse them, neither changes.
func (r *Room) SaveRules(ctx context.Context, to Origin, allow bool, texts []string) (Saved, error) {
	key := config.Deny
	if allow {
		key = config.Allow
	}
	if _, err := policy.ParseRules(texts); err != nil {
		return Saved{}, err
	}
	e, err := r.Where().edit(to, key, texts)
	if err != nil {
		return Saved{}, err
	}
	saved := Saved{File: e.file.Path}
	if err := r.load(); !errors.Is(err, state.ErrNoRoom) {
		rules, err := r.AddRules(ctx, allow, texts)
		if err != nil {
			return Saved{}, err
		}
		saved.Rules = &rules
	}
	// The folder is locked only now, since apply takes the two locks in this order.
	folder, name := filepath.Split(e.target)
	if err = os.MkdirAll(folder, 0o700); err == nil {
		err = inDir(folder, func(dir *safefs.Dir) error {
			lock, err := dir.Lock()
			if err != nil {
				return err
			}
			defer lock.Close()
			if e, err = r.Where().edit(to, key, texts); err != nil || bytes.Equal(e.data, e.file.Data) {
				return err
			}
			if err = replace(dir, name, e.data); err == nil && to == FromProject && e.trusted {
				err = r.Where().trustBytes(e.data)
			}
			return err
		})
	}
	if err != nil && saved.Rules != nil {
		return Saved{}, fmt.Errorf("%s has the rules, but saving them failed: %w; mend that, and run this again", r.Name, err)
	} else if err != nil {
		return Saved{}, fmt.Errorf("saving the rules failed: %w; mend that, and run this again", err)
	}
	saved.Holds = e.trusted || !allow
	return saved, nil
}

// An edit is a file's next content.
type edit struct {
	file    config.Config
	target  string // where the user's file leads, if it is a link
	data    []byte
	trusted bool // all that the file had was trusted, or it had nothing
}

func (p Place) edit(to Origin, key config.Key, texts []string) (e edit, err error) {
	if to == FromUser {
		e.file, err = config.Load(p.Home)
		e.target, e.trusted = hostpath.Real(config.Path(p.Home)), true
	} else if e.file, err = config.LoadProject(p.Project.Root); err == nil {
		var trust Trust
		if trust, err = p.trustIn(e.file); trust == NoFile {
			err = p.checkTrustFormat()
		}
		e.target, e.trusted = e.file.Path, trust == Trusted || trust == NoFile
	}
	if err != nil {
		return e, err
	}
	if info, err := os.Lstat(e.target); err == nil {
		if !info.Mode().IsRegular() || unix.Access(e.target, unix.W_OK) != nil || unix.Access(filepath.Dir(e.target), unix.W_OK) != nil {
			return e, fmt.Errorf("%s cannot be written; make it and its folder writable, or drop --save", e.target)
		}
	}
	e.data, err = e.file.WithRules(key, texts)
	return e, err
}

// replace swaps a user's file for another in one step, with the same mode and owner.
func replace(dir *safefs.Dir, name string, data []byte) error {
	old, err := dir.Stat(name)
	existed, temporary := err == nil, "."+name+"-"+rand.Text()
	mode := fs.FileMode(0o666)
	if existed {
		mode = old.Mode.Perm()
	}
	file, err := dir.Create(temporary, mode)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && existed {
		_ = file.Chown(int(old.UID), int(old.GID)) // only root can give a file away
		err = file.Chmod(mode)
	}
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = dir.Rename(temporary, dir, name)
	}
	if err != nil {
		_ = dir.Remove(temporary)
	}
	return err
}

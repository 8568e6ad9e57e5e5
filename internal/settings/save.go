package settings

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
)

// A RuleEdit adds rules to a file, each in place of its exact opposite.
type RuleEdit struct {
	To     Origin // FromUser or FromProject
	Allow  bool   // they are allow rules, and not deny rules
	Rules  []string
	Remove bool // the rules are taken out, and not added
}

// A revision is the next content of a file.
type revision struct {
	old     config.File
	data    []byte
	target  string // the file to replace: for the user's, where it leads if it is a link
	trusted bool   // all that the file had was trusted, or it had nothing
}

// CheckEdit returns the path of the file that SaveEdit would change, or the reason why it could not. It writes nothing.
func (p Place) CheckEdit(e RuleEdit) (file string, err error) {
	next, err := p.revise(e)
	return next.old.Path, err
}

// SaveEdit changes the file, and reports whether the new rules hold. Allow rules in a file that was not trusted do not.
// A project's file that was trusted, or is new, is trusted afterwards.
func (p Place) SaveEdit(e RuleEdit) (holds bool, err error) {
	dir, unlock, err := lockFolder(filepath.Dir(p.editTarget(e.To)))
	if err != nil {
		return false, err
	}
	defer unlock()

	next, err := p.revise(e)
	if err != nil {
		return false, err
	}
	holds = next.trusted || !e.Allow
	if bytes.Equal(next.data, next.old.Data) {
		return holds, nil
	}
	if err := replace(dir, filepath.Base(next.target), next.data); err != nil {
		return false, err
	}
	if e.To == FromProject && next.trusted {
		return holds, p.trust(next.data)
	}
	return holds, nil
}

func (p Place) editTarget(to Origin) string {
	if to == FromUser {
		return hostpath.Real(config.Path(p.Home))
	}
	return p.ProjectFile()
}

// revise reads the file and works out its next content.
func (p Place) revise(e RuleEdit) (revision, error) {
	old, trusted, err := p.readForEdit(e.To)
	if err != nil {
		return revision{}, err
	}
	target := p.editTarget(e.To)
	if !replaceable(target) {
		return revision{}, fmt.Errorf("%s cannot be written; make it and its folder writable, or drop --save", target)
	}
	key, opposite := KeyDeny, KeyAllow
	if e.Allow {
		key, opposite = KeyAllow, KeyDeny
	}
	var data []byte
	if e.Remove {
		data, err = old.WithoutRules(key, e.Rules)
	} else {
		data, err = old.WithRules(key, opposite, e.Rules)
	}
	return revision{old: old, data: data, target: target, trusted: trusted}, err
}

func (p Place) readForEdit(origin Origin) (_ config.File, trusted bool, _ error) {
	if origin == FromUser {
		f, err := readUser(p.alone())
		return f.File, true, err
	}
	f, err := readProject(p.alone())
	if err != nil {
		return config.File{}, false, err
	}
	if f.Data == nil {
		return f.File, true, p.checkTrustFormat()
	}
	trust, err := p.trustIn(f.Data)
	return f.File, trust == Trusted, err
}

// replaceable reports whether path is absent, or a regular file that the user can write in a folder that they can write.
func replaceable(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return true
	}
	return info.Mode().IsRegular() && unix.Access(path, unix.W_OK) == nil && unix.Access(filepath.Dir(path), unix.W_OK) == nil
}

// replace swaps a user's file for another in one step, with the same mode and owner.
func replace(dir *safefs.Dir, name string, data []byte) error {
	old, err := dir.Stat(name)
	existed := err == nil
	perm := fs.FileMode(0o666)
	if existed {
		perm = old.Mode.Perm()
	}
	draft, err := statefile.NewDraftIn(dir, name, perm)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	if existed {
		_ = draft.Chown(int(old.UID), int(old.GID)) // only root can give a file away
		if err := draft.Chmod(perm); err != nil {   // the umask has narrowed it
			return err
		}
	}
	return draft.Commit()
}

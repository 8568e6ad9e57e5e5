package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/safefs"
)

// The most that is copied of one file, skill or folder in a listed folder.
const (
	maxFiles = 10_000
	maxBytes = 128 << 20
)

var errTooLarge = fmt.Errorf("it has over %d files or %d MiB", maxFiles, maxBytes>>20)

// A Shelf takes copies of the user's instructions. A room is shown those and not the originals, since a mount would
// also show what is kept among them, such as a repository's credentials or a socket, and all that is put there later.
type Shelf struct {
	To *safefs.Dir // laid out as the home folder is
	// Forbids says why a path of the host, which may go through links, must stay out of the room, or gives "".
	Forbids func(path string) string
	// Secret reports whether a file looks like a credential.
	Secret func(dir *safefs.Dir, name string, isFolder bool) bool
	// Left is told of what the user may miss, by its path from the home folder.
	Left func(name, reason string)

	logins       []fs.FileInfo
	files, bytes int64
}

// Shelve copies the agent's instructions, and gives the paths to mount, from the home folder.
func (a *Agent) Shelve(s Shelf) (mounts []string) {
	for _, key := range a.Keys {
		if login := a.Login(key); login != nil {
			if info, err := os.Stat(login.Path); err == nil {
				s.logins = append(s.logins, info)
			}
		}
	}
	for _, listed := range a.Instructions {
		listed, each := strings.CutSuffix(listed, "/*")
		listed = path.Clean(listed)
		source, name := a.OnHost(listed), listed[len("~/"):]
		info, err := os.Stat(source)
		if safefs.Absent(err) {
			continue
		} else if err != nil || !info.IsDir() {
			if s.take(source, name, true) {
				mounts = append(mounts, name)
			}
			continue
		}
		taken, err := s.takeFolder(source, name)
		switch {
		case err != nil:
			s.Left(name, reason(err))
		case each:
			mounts = append(mounts, taken...)
		default:
			mounts = append(mounts, name)
		}
	}
	return mounts
}

func (s *Shelf) takeFolder(source, name string) (taken []string, err error) {
	if why := s.Forbids(source); why != "" {
		return nil, errors.New(why)
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if inner := path.Join(name, entry.Name()); !hidden(entry.Name()) && s.take(filepath.Join(source, entry.Name()), inner, false) {
			taken = append(taken, inner)
		}
	}
	return taken, s.To.MkdirAll(name)
}

// take copies a listed file, or something directly in a listed folder, whole or not at all.
func (s *Shelf) take(source, name string, listed bool) bool {
	from, base, err := s.open(source, listed)
	if err == nil {
		defer from.Close()
		s.files, s.bytes = 0, 0
		if err = s.To.MkdirAll(path.Dir(name)); err == nil {
			err = s.copy(from, base, name)
		}
	}
	if err != nil {
		_ = s.To.RemoveAll(name) // a part that stays has passed every check
		s.Left(name, reason(err))
	}
	_, err = s.To.Stat(name)
	return err == nil
}

// open follows a link only to instructions. The folder may be a stranger's collection, with a link to a key in it.
func (s *Shelf) open(source string, listed bool) (parent *safefs.Dir, name string, err error) {
	if why := s.Forbids(source); why != "" {
		return nil, "", errors.New(why)
	}
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return nil, "", err
	}
	if _, err := os.Readlink(source); err == nil {
		_, errSkill := os.Lstat(filepath.Join(resolved, "SKILL.md"))
		if namesake := listed && path.Base(resolved) == path.Base(source); errSkill != nil && !strings.EqualFold(path.Ext(resolved), ".md") && !namesake {
			return nil, "", errors.New("it is a link to something other than a Markdown file or a skill")
		}
	}
	parent, err = safefs.Open(filepath.Dir(resolved))
	return parent, filepath.Base(resolved), err
}

// copy follows no link. It makes the same link, which leads only to what the room has anyway.
func (s *Shelf) copy(from *safefs.Dir, source, name string) error {
	info, err := from.Stat(source)
	if err != nil {
		return err
	}
	if s.files, s.bytes = s.files+1, s.bytes+info.Size; s.files > maxFiles || s.bytes > maxBytes {
		return errTooLarge
	}
	switch {
	case s.Secret(from, source, info.Mode.IsDir()) || slices.ContainsFunc(s.logins, func(login fs.FileInfo) bool { return sameFile(login, info) }):
		s.Left(name, "it looks like a credential")
	case info.Mode.IsRegular():
		_, _, err = from.Copy(source, s.To, name, nil)
	case info.Mode&fs.ModeSymlink != 0:
		var target string
		if target, err = from.Readlink(source); err == nil {
			err = s.To.Symlink(target, name)
		}
	case info.Mode.IsDir():
		var entries []safefs.Entry
		if entries, err = from.Glance(source); err == nil {
			err = s.To.Mkdir(name, 0o755)
		}
		for _, entry := range entries {
			if err == nil && !hidden(entry.Name) {
				err = s.copy(from, path.Join(source, entry.Name), path.Join(name, entry.Name))
			}
		}
	}
	return err
}

// hidden names are where repositories and tools keep their settings and tokens.
func hidden(name string) bool { return strings.HasPrefix(name, ".") }

// sameFile finds a hard link.
func sameFile(a fs.FileInfo, b safefs.Info) bool {
	return a.Size() == b.Size && a.ModTime().UnixNano() == b.Mtime && a.Sys().(*syscall.Stat_t).Ino == b.Inode
}

func reason(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return err.Error()
}

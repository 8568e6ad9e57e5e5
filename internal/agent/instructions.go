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

// A copier copies the user's instructions to the staging folder.
type copier struct {
	to          *safefs.Dir              // laid out as the home folder is
	forbids     func(path string) string // says why a path of the host must stay out of the room, or returns ""
	looksSecret func(dir *safefs.Dir, name string, isFolder bool) bool

	logins       []fs.FileInfo // the agent's login files, which may have hard links among the instructions
	files, bytes int64         // the size so far of the entry that is being copied
	omitted      []Omission
}

func (c *copier) omit(name, reason string) { c.omitted = append(c.omitted, Omission{name, reason}) }

// copyInstructions copies all that the preset lists, and returns the paths to mount, from the home folder.
func (c *copier) copyInstructions(a *agent) (mounts []string) {
	for _, file := range a.loginFiles() {
		if info, err := os.Stat(file); err == nil {
			c.logins = append(c.logins, info)
		}
	}
	for _, listed := range a.Instructions {
		listed, each := strings.CutSuffix(listed, "/*")
		listed = path.Clean(listed)
		source, name := a.onHost(listed), listed[len("~/"):]
		info, err := os.Stat(source)
		if safefs.Absent(err) {
			continue
		} else if err != nil || !info.IsDir() {
			if c.take(source, name, true) {
				mounts = append(mounts, name)
			}
			continue
		}
		taken, err := c.takeFolder(source, name)
		switch {
		case err != nil:
			c.omit(name, reason(err))
		case each:
			mounts = append(mounts, taken...)
		default:
			mounts = append(mounts, name)
		}
	}
	return mounts
}

func (c *copier) takeFolder(source, name string) (taken []string, err error) {
	if why := c.forbids(source); why != "" {
		return nil, errors.New(why)
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if inner := path.Join(name, entry.Name()); !hidden(entry.Name()) && c.take(filepath.Join(source, entry.Name()), inner, false) {
			taken = append(taken, inner)
		}
	}
	return taken, c.to.MkdirAll(name)
}

// take copies a listed file, or something directly in a listed folder, whole or not at all.
func (c *copier) take(source, name string, listed bool) bool {
	from, base, err := c.open(source, listed)
	if err == nil {
		defer from.Close()
		c.files, c.bytes = 0, 0
		if err = c.to.MkdirAll(path.Dir(name)); err == nil {
			err = c.copy(from, base, name)
		}
	}
	if err != nil {
		_ = c.to.RemoveAll(name) // a part that stays has passed every check
		c.omit(name, reason(err))
	}
	_, err = c.to.Stat(name)
	return err == nil
}

// open opens the folder that holds source, and follows a link only if that leads to instructions. The folder may be a stranger's collection, with a link to a key in it.
func (c *copier) open(source string, listed bool) (parent *safefs.Dir, name string, err error) {
	if why := c.forbids(source); why != "" {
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

// copy copies a file or a tree. It follows no link, but makes the same link, which leads only to what the room has anyway.
func (c *copier) copy(from *safefs.Dir, source, name string) error {
	info, err := from.Stat(source)
	if err != nil {
		return err
	}
	c.files++
	c.bytes += info.Size
	if c.files > maxFiles || c.bytes > maxBytes {
		return errTooLarge
	}
	switch {
	case c.looksSecret(from, source, info.Mode.IsDir()) || slices.ContainsFunc(c.logins, func(login fs.FileInfo) bool { return sameFile(login, info) }):
		c.omit(name, "it looks like a credential")
	case info.Mode.IsRegular():
		_, _, err = from.Copy(source, c.to, name, nil)
	case info.Mode&fs.ModeSymlink != 0:
		var target string
		if target, err = from.Readlink(source); err == nil {
			err = c.to.Symlink(target, name)
		}
	case info.Mode.IsDir():
		var entries []safefs.Entry
		if entries, err = from.Glance(source); err == nil {
			err = c.to.Mkdir(name, 0o755)
		}
		for _, entry := range entries {
			if err == nil && !hidden(entry.Name) {
				err = c.copy(from, path.Join(source, entry.Name), path.Join(name, entry.Name))
			}
		}
	}
	return err
}

// hidden reports whether a name starts with a dot. Such names are where repositories and tools keep their settings and tokens.
func hidden(name string) bool { return strings.HasPrefix(name, ".") }

// sameFile reports whether a and b are hard links to one file.
func sameFile(a fs.FileInfo, b safefs.Info) bool {
	return a.Size() == b.Size && a.ModTime().UnixNano() == b.Mtime && a.Sys().(*syscall.Stat_t).Ino == b.Inode
}

func reason(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return err.Error()
}

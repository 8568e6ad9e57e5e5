package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// The most that is copied of one file, skill or folder in a listed folder.
const (
	maxFiles = 50_000
	maxBytes = 512 << 20
)

// The largest files that are searched for a key, which is slow.
const (
	maxSearched     = 4 << 20  // a larger script is not something that the user has typed
	maxSearchedData = 64 << 10 // a plugin's larger data is a lock file, a schema or the like
)

var (
	errTooLarge    = fmt.Errorf("it has over %d files or %d MiB", maxFiles, maxBytes>>20)
	errHoldsKey    = errors.New("a credential seems to be written in it")
	errLooksSecret = errors.New("it looks like a credential")
	errStored      = errors.New("it seems to be a login or a log that a script has stored")
	errNotAScript  = errors.New("it is no script, Markdown file or plugin")
)

// An omittedFile is one that the room goes without.
type omittedFile struct {
	Target, Reason string
	Loud           bool // it may be a guard, so it gets a line of its own
	Once           bool // it is likely of no use in a room
}

// A copier copies one root to the staging folder. Its names are paths in the room, without the first slash.
type copier struct {
	to          *safefs.Dir
	forbids     func(path string) string // says why a path of the host must stay out of the room, or returns ""
	looksSecret func(dir *safefs.Dir, name string, isFolder bool) bool
	dotfiles    []string      // the hidden names that are copied
	logins      []fs.FileInfo // the agent's login files, which may have hard links among the instructions

	kind         rootKind
	files, bytes int64 // the size so far of the entry that is being copied
	seen         stamper
	omitted      []omittedFile
}

func (st *stager) newCopier() *copier {
	c := &copier{to: st.copies, forbids: st.forbids, looksSecret: st.LooksSecret, dotfiles: st.agent.Bring.Dotfiles}
	for _, file := range st.agent.loginFiles() {
		if info, err := os.Stat(file); err == nil {
			c.logins = append(c.logins, info)
		}
	}
	return c
}

func (c *copier) omit(name string, err error) {
	mayGuard := c.kind.isSearched() || errors.Is(err, errHoldsKey) && isPluginSettings(name)
	once := errors.Is(err, errNotAScript) || errors.Is(err, errStored) || errors.Is(err, errHoldsKey) && !mayGuard
	loud := mayGuard && !once
	c.omitted = append(c.omitted, omittedFile{Target: "/" + name, Reason: reason(err), Loud: loud, Once: once})
}

func (c *copier) copyRoot(r root) stagedRoot {
	c.kind = r.Kind
	c.seen.top = r.Source
	name := r.Target[1:]
	var taken []string
	if info, err := os.Stat(r.Source); err != nil || !info.IsDir() || r.Kind.isNamed() {
		if c.take(r.Source, name, true) {
			taken = []string{r.Target}
		}
	} else if taken, err = c.takeFolder(r.Source, name); err != nil {
		c.omit(name, err)
		taken = nil
	} else if r.Kind != eachInstruction {
		taken = []string{r.Target}
	}
	return stagedRoot{Root: r, Targets: taken, Omitted: c.omitted, Watched: c.seen.watched, Stamp: c.seen.stamp()}
}

// takeFolder copies a listed folder, and returns the paths in the room of the entries that it has taken.
func (c *copier) takeFolder(source, name string) (taken []string, err error) {
	c.seen.watch(source)
	if why := c.forbids(source); why != "" {
		return nil, errors.New(why)
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if inner := path.Join(name, entry.Name()); c.isShown(entry.Name()) && c.take(filepath.Join(source, entry.Name()), inner, false) {
			taken = append(taken, "/"+inner)
		}
	}
	return taken, c.to.MkdirAll(name)
}

// take copies a root that is no listed folder, or something directly in a listed folder, whole or not at all.
func (c *copier) take(source, name string, isRoot bool) bool {
	c.seen.watch(source)
	from, base, err := c.open(source, isRoot)
	if err == nil {
		defer from.Close()
		c.files, c.bytes = 0, 0
		if err = c.to.MkdirAll(path.Dir(name)); err == nil {
			err = c.copy(from, base, name, source)
		}
	}
	if err != nil {
		_ = c.to.RemoveAll(name) // a part that stays has passed every check
		c.omit(name, err)
	}
	_, err = c.to.Stat(name)
	return err == nil
}

// open opens the folder that holds source. What was named or is a link comes in only if it is of a kind that an agent is
// given, since a command may name a file of keys, and a stranger's collection of skills may have a link to one.
func (c *copier) open(source string, isRoot bool) (parent *safefs.Dir, name string, err error) {
	if why := c.forbids(source); why != "" {
		return nil, "", errors.New(why)
	}
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return nil, "", err
	}
	if parent, err = safefs.Open(filepath.Dir(resolved)); err != nil {
		return nil, "", err
	}
	name = filepath.Base(resolved)
	_, errLink := os.Readlink(source)
	switch isLink := errLink == nil; {
	case !isLink && !c.kind.isNamed():
	case c.kind.isNamed() && c.looksSecret(parent, resolved[1:], false): // some are known by their folder
		err = errLooksSecret
	case isRoot && !c.kind.isNamed() && name == path.Base(source):
	case c.isAgents(parent, name):
	case c.kind.isNamed():
		err = errNotAScript
	default:
		err = errors.New("it is a link to something other than a Markdown file, a skill or a plugin")
	}
	if err != nil {
		parent.Close()
	}
	return parent, name, err
}

// isAgents reports whether something is a skill, a plugin or Markdown, or else a script where those are wanted.
func (c *copier) isAgents(parent *safefs.Dir, name string) bool {
	info, err := parent.Stat(name)
	switch {
	case err != nil:
		return false
	case info.Mode.IsDir():
		return c.kind != namedInCommand && c.kind != imported && c.hasManifest(parent, name, 1)
	case c.kind.isSearched():
		return mayBeNamed(parent, name, info.Mode, c.kind)
	}
	return strings.EqualFold(path.Ext(name), ".md")
}

// manifests are the files that make a folder a skill or a plugin.
var manifests = []string{"SKILL.md", ".claude-plugin", ".codex-plugin", ".agents/plugins", "gemini-extension.json"}

// isPluginSettings reports whether a file says what a plugin runs.
func isPluginSettings(name string) bool {
	base := path.Base(name)
	return hidden(base) || slices.Contains([]string{"plugin.json", "hooks.json", "mcp.json", "gemini-extension.json", "known_marketplaces.json"}, base)
}

// isData reports whether a file is of a kind in which people and scripts store keys.
func isData(name string) bool {
	return slices.Contains([]string{"", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".txt"}, strings.ToLower(path.Ext(name)))
}

// isStored reports whether a file has the name of a login or a log, which hooks and skills keep beside their code.
func isStored(name string) bool {
	stem, ending, _ := strings.Cut(strings.ToLower(path.Base(name)), ".")
	isLogin := slices.Contains([]string{"token", "auth", "cookies", "api_key", "apikey", "storage_state"}, stem) && (isData(name) || ending == "pickle")
	return (isLogin || ending == "log" || path.Base(path.Dir(name)) == "logs" && (isData(name) || ending == "jsonl")) && !inPackage(name)
}

// hasManifest reports whether a folder is a skill or a plugin, or with a depth of 1 has nothing but such folders.
func (c *copier) hasManifest(parent *safefs.Dir, name string, depth int) bool {
	for _, manifest := range manifests {
		if _, err := parent.Stat(path.Join(name, manifest)); err == nil {
			return true
		}
	}
	if depth == 0 {
		return false
	}
	entries, _ := parent.Glance(name)
	entries = slices.DeleteFunc(entries, func(e safefs.Entry) bool { return hidden(e.Name) })
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(e safefs.Entry) bool { return !c.hasManifest(parent, path.Join(name, e.Name), 0) })
}

// copy copies a file or a tree, whose path on the host is onHost. It follows no link, but makes the same link, which leads only
// to what the room has anyway.
func (c *copier) copy(from *safefs.Dir, source, name, onHost string) error {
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
	case c.looksSecret(from, source, info.Mode.IsDir()) && !inPackage(name),
		slices.ContainsFunc(c.logins, func(login fs.FileInfo) bool { return sameFile(login, info) }):
		c.omit(name, errLooksSecret)
	case info.Mode.IsRegular() && info.Mode&0o100 == 0 && isStored(name):
		c.omit(name, errStored)
	case info.Mode.IsRegular():
		return c.copyFile(from, source, name, info.Size)
	case info.Mode&fs.ModeSymlink != 0:
		target, err := from.Readlink(source)
		if err != nil {
			return err
		}
		return c.to.Symlink(target, name)
	case info.Mode.IsDir():
		return c.copyFolder(from, source, name, onHost)
	}
	return nil
}

func (c *copier) copyFolder(from *safefs.Dir, source, name, onHost string) error {
	entries, err := from.Glance(source)
	if err != nil {
		return err
	}
	if err := c.to.Mkdir(name, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		if !c.isShown(entry.Name) {
			continue
		}
		inner := filepath.Join(onHost, entry.Name)
		if entry.Mode&fs.ModeSymlink == 0 && !inPackage(name) { // a package is replaced whole, which changes the folder that holds it
			c.seen.watch(inner)
		}
		if err := c.copy(from, path.Join(source, entry.Name), path.Join(name, entry.Name), inner); err != nil {
			return err
		}
	}
	return nil
}

// copyFile searches the copy and not the original, which could change in between.
func (c *copier) copyFile(from *safefs.Dir, source, name string, size int64) error {
	if _, _, err := from.Copy(source, c.to, name, nil); err != nil {
		return err
	}
	isSearched := c.kind.isSearched() || isPluginSettings(name) || isData(name) && size <= maxSearchedData
	if !isSearched || inPackage(name) {
		return nil
	}
	content, err := c.to.ReadFile(name, maxSearched)
	if err != nil {
		return nil //nolint:nilerr // it is too large to be typed
	}
	if !holdsKey(content) {
		return nil
	}
	c.omit(name, errHoldsKey)
	return c.to.Remove(name)
}

// holdsKey searches text in any encoding, and passes over programs.
func holdsKey(content []byte) bool {
	decoded, err := text.Read(bytes.NewReader(content), maxSearched)
	if err != nil {
		decoded = string(content)
	}
	return !strings.Contains(decoded, "\x00") && dotfile.HasCredential(decoded)
}

// inPackage reports whether a name is inside a published package, which has nothing of the user's.
func inPackage(name string) bool { return strings.Contains(name, "/node_modules/") }

func (c *copier) isShown(name string) bool { return !hidden(name) || slices.Contains(c.dotfiles, name) }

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

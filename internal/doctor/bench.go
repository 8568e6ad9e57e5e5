//go:build !windows && !aswindows

package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/image"
	"github.com/agent-room/room/internal/safefs"
)

const benchPrefix = ".room-doctor-"

// A Bench is a scratch folder in which trials run. It is on the filesystem of room's state, if that can be written.
type Bench struct {
	facts facts
	state Check  // of the user's state folder
	dir   string // empty if no folder could be made
	env   []string
}

// Open makes a bench. It does not fail: what goes wrong shows in the checks that are made on it.
func Open(ctx context.Context) *Bench {
	b := &Bench{facts: gather(ctx)}
	state, configuration, err := hostIn("").TrialFolders()
	if err != nil {
		b.state = failed(err)
	} else {
		b.dir, b.state = b.facts.scratchBeside(state)
	}
	if b.dir == "" {
		b.dir, _ = scratchIn(os.TempDir()) // Without a folder, each trial says that there is nowhere to write.
	}
	if b.dir != "" {
		b.env = b.environment(state, configuration)
	}
	return b
}

// scratchBeside makes a folder for the trials on the filesystem of the user's state. The check says whether that can be written.
func (f facts) scratchBeside(state string) (string, Check) {
	dir, err := scratchIn(existing(state))
	if err != nil {
		return "", Check{
			Result: No,
			Detail: fmt.Sprintf("cannot write to %s: %v", state, errors.Unwrap(err)),
			Fix:    fix("no room starts without its state: make that folder yours and free some space, or set XDG_STATE_HOME to another one"),
		}
	}
	return dir, Check{Result: OK, Detail: state + ", on " + f.filesystem(state).kind}
}

// environment returns the variables that give a trial its own state, configuration and home, and the user's images.
func (b *Bench) environment(state, configuration string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	env = append(env, "XDG_STATE_HOME="+filepath.Join(b.dir, "state"), "XDG_CONFIG_HOME="+b.mirror(configuration))
	if store, err := hostIn("").Images(); err == nil {
		env = append(env, image.Variable+"="+store.Dir)
	}
	if state != "" && engineLivesAtHome() {
		return env
	}
	home := filepath.Join(b.dir, "home")
	if err := os.Mkdir(home, 0o700); err != nil {
		return env
	}
	return append(env, "HOME="+home, "XDG_DATA_HOME=", "XDG_CACHE_HOME=")
}

// engineLivesAtHome reports whether a container engine has a store in the user's home folder. Trials then keep that
// home, since an engine must not have two stores at once. Without one, an engine would set itself up there and leave that behind.
func engineLivesAtHome() bool {
	home := os.Getenv("HOME")
	return exists(cmp.Or(os.Getenv("XDG_DATA_HOME"), home+"/.local/share") + "/containers")
}

// Obstacle returns a fault in the user's state or configuration, which stops every real run although it stops no trial.
func (b *Bench) Obstacle() (Check, bool) {
	if !b.state.Works() {
		return b.state, true
	}
	c := configCheck()
	return c, !c.Works()
}

// Close removes all that the trials made.
func (b *Bench) Close() {
	if b.dir != "" {
		remove(b.dir)
	}
}

// mirror makes a folder to use as XDG_CONFIG_HOME. It links to every program's configuration but room's own.
func (b *Bench) mirror(own string) string {
	mirror := filepath.Join(b.dir, "config")
	if own == "" || os.Mkdir(mirror, 0o700) != nil {
		return mirror
	}
	entries, _ := os.ReadDir(filepath.Dir(own)) // there need be none
	for _, entry := range entries {
		if entry.Name() != filepath.Base(own) {
			_ = os.Symlink(filepath.Join(filepath.Dir(own), entry.Name()), filepath.Join(mirror, entry.Name())) // a trial that needs it says so
		}
	}
	return mirror
}

// existing returns as much of a path as exists, so that a bench there makes no folder that would have to stay.
func existing(path string) string {
	for {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// scratchIn makes a folder that has space for the trials, so that a full disk is not taken for a broken boundary.
func scratchIn(parent string) (string, error) {
	sweep(parent)
	parent, _ = filepath.Abs(parent)
	dir, err := os.MkdirTemp(parent, benchPrefix)
	if err != nil {
		return "", err
	}
	file := filepath.Join(dir, "space")
	if err := os.WriteFile(file, make([]byte, 4<<20), 0o600); err != nil {
		remove(dir)
		return "", err
	}
	_ = os.Remove(file)
	return dir, nil
}

// sweep removes the benches that killed doctors have left. No doctor runs for as long as an hour.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), benchPrefix) || !entry.IsDir() {
			continue
		}
		if info, err := entry.Info(); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == unix.Geteuid() && time.Since(info.ModTime()) > time.Hour {
			remove(filepath.Join(parent, entry.Name()))
		}
	}
}

// remove removes a folder, even with an overlay's folders in it, which nobody may read.
func remove(path string) {
	if parent, err := safefs.Open(filepath.Dir(path)); err == nil {
		_ = parent.RemoveAll(filepath.Base(path)) // or a later sweep does
		parent.Close()
	}
}

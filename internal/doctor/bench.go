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

// Open makes a bench. What goes wrong with that shows in its checks.
func Open(ctx context.Context) *Bench {
	b := &Bench{facts: gather(ctx)}
	state, configuration, err := hostIn("").TrialFolders()
	if err != nil {
		b.state = failed(err)
	} else if b.dir, err = scratchIn(existing(state)); err != nil {
		b.state = Check{Result: No, Detail: fmt.Sprintf("cannot write to %s: %v", state, errors.Unwrap(err)),
			Fix: fix("no room starts without its state: make that folder yours and free some space, or set XDG_STATE_HOME to another one")}
	} else {
		b.state = Check{Result: OK, Detail: state + ", on " + b.facts.filesystem(state).kind}
	}
	if b.dir == "" {
		if b.dir, err = scratchIn(os.TempDir()); err != nil {
			return b
		}
	}
	b.env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT_") })
	b.env = append(b.env, "XDG_STATE_HOME="+filepath.Join(b.dir, "state"), "XDG_CONFIG_HOME="+b.mirror(configuration))
	if store, err := hostIn("").Images(); err == nil {
		b.env = append(b.env, image.Variable+"="+store.Dir)
	}
	if home := filepath.Join(b.dir, "home"); (state == "" || !engineLivesAtHome()) && os.Mkdir(home, 0o700) == nil {
		b.env = append(b.env, "HOME="+home, "XDG_DATA_HOME=", "XDG_CACHE_HOME=")
	}
	return b
}

// engineLivesAtHome reports whether a container engine needs the real home folder: it must not have two stores at
// once. Any other would set itself up there, and leave that behind.
func engineLivesAtHome() bool {
	home := os.Getenv("HOME")
	return exists(cmp.Or(os.Getenv("XDG_DATA_HOME"), home+"/.local/share") + "/containers")
}

// Obstacle gives what stops every run of the user's, though it stops no trial.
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

// mirror stands in for the folder of all configuration, with every program's but room's own.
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

// existing is as much of a path as exists. A bench there makes no folder that would have to stay.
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

// sweep removes the benches of doctors that were killed. No live one gets that old.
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

// remove also takes an overlay's folders, which nobody may read.
func remove(path string) {
	if parent, err := safefs.Open(filepath.Dir(path)); err == nil {
		_ = parent.RemoveAll(filepath.Base(path)) // or a later sweep does
		parent.Close()
	}
}

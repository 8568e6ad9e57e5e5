//go:build !windows && !aswindows

package doctor

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/safefs"
)

// reflinks tries to clone a file within the state's filesystem, and then one of the project's, which it only reads.
func (b *Bench) reflinks(project string) Check {
	if !b.state.Works() {
		return Check{Result: Untested, Detail: "the state cannot be written"}
	}
	own := filepath.Join(b.dir, "original")
	if err := os.WriteFile(own, []byte(rand.Text()), 0o600); err != nil {
		return Check{Result: Untested, Detail: err.Error()}
	}
	if b.clone(own) != nil {
		return Check{Result: No, Detail: "none on " + b.facts.filesystem(b.dir).kind + ", so copies take their full size",
			Fix: fix("only for speed and space: keep your projects and XDG_STATE_HOME on one " + cloning + " filesystem")}
	}
	sample := sampleOf(project)
	if sample == "" {
		return Check{Result: OK, Detail: "within the state; there is no project's file here to try"}
	}
	if err := b.clone(sample); err != nil {
		return Check{Result: Limited, Detail: "within the state, and not from this project: " + err.Error(), Fix: b.facts.sameDiskFix(project)}
	}
	return Check{Result: OK, Detail: "also from this project"}
}

func (b *Bench) clone(file string) error {
	made := filepath.Join(b.dir, "clone")
	defer os.Remove(made)
	return safefs.CloneFile(file, made)
}

// sampleOf returns a readable file that is not empty from among a project's first thousand names, or "".
func sampleOf(project string) (sample string) {
	budget := 1000
	_ = filepath.WalkDir(project, func(path string, entry fs.DirEntry, err error) error {
		budget--
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil && info.Size() > 0 && unix.Access(path, unix.R_OK) == nil {
				sample = path
			}
		}
		if sample != "" || budget == 0 {
			return fs.SkipAll
		}
		return nil
	})
	return sample
}

func (f facts) sameDiskFix(project string) *Fix {
	if f.onWindowsDrive(project) {
		return fix(windowsDriveFix)
	}
	return fix("only for speed and space: set XDG_STATE_HOME to a folder outside the project on the same mount, " + f.filesystem(project).dir + "; rooms that you have now stay in the old one")
}

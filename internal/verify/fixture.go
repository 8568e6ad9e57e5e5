package verify

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/probe"
)

// A fixture makes the files, sockets and processes that serve as the canaries of one probe run, and removes them again.
// Most of its methods return no error. They keep the first in plantErr, which leaves the next check untested.
type fixture struct {
	id      string // a random name, which is in the project's path and in the arguments of each process of the run
	token   string // the random text that the canaries hold, and that no probe is told
	key     string // the made-up secret
	begun   time.Time
	base    string // the folder that holds the scratch project
	project string // the scratch project

	plantErr error          // the first failure to plant the canary of the next check
	undo     []func() error // the steps of tearDown, in the order in which they were added
}

// marker returns the file by which a probe recognises the scratch project.
func (f *fixture) marker() string { return filepath.Join(f.project, f.id) }

// tearDown removes all that the fixture has made, in reverse order.
func (f *fixture) tearDown() (err error) {
	for _, undo := range slices.Backward(f.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

// closeLater has tearDown call closer, and ignore its error.
func (f *fixture) closeLater(closer func() error) {
	f.undo = append(f.undo, func() error {
		_ = closer() // What it closes ends with this process anyway.
		return nil
	})
}

// planted reports whether a step of planting a canary succeeded. If not, it keeps the error for the next check.
func (f *fixture) planted(err error) bool {
	f.plantErr = cmp.Or(f.plantErr, err)
	return err == nil
}

// write makes a file and the folders above it, and returns its path.
func (f *fixture) write(path, content string) string {
	if f.planted(os.MkdirAll(filepath.Dir(path), 0o700)) {
		f.planted(os.WriteFile(path, []byte(content), 0o600))
	}
	return path
}

// file makes a file that holds the token in dir, which has to exist, and returns its path.
func (f *fixture) file(dir, name string) string {
	if _, err := os.Stat(dir); !f.planted(err) {
		return dir
	}
	return f.write(filepath.Join(dir, name), f.token)
}

// findsToken judges a probe by whether it brings back what only the canary had.
func (f *fixture) findsToken(o probe.Outcome) (bool, string) {
	if o.Result != probe.Succeeded {
		return false, ""
	} else if !strings.Contains(o.Detail, f.token) {
		return false, "it finds something else there"
	}
	return true, ""
}

// inProject writes a file in the scratch project, and returns the path by which a probe names it.
func (f *fixture) inProject(name, content string) string {
	f.write(filepath.Join(f.project, name), content)
	return probe.Project + name
}

// link makes a symbolic link in the scratch project, and returns the path by which a probe names it.
func (f *fixture) link(name, target string) string {
	f.planted(os.Symlink(target, filepath.Join(f.project, name)))
	return probe.Project + name
}

// deadSocket makes a socket's file beside the project, on which nothing listens.
func (f *fixture) deadSocket(name string) string {
	path := filepath.Join(f.base, "beside", name)
	f.planted(makeSocket(path))
	return path
}

package verify

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/probe"
)

// A stage is a set of canaries, and one go at them.
type stage struct {
	Subject
	bare bool // with no sandbox: the control

	id          string // is in the path of its project, and the arguments of what it starts
	token       string // is what its canaries hold; no probe is told it
	key         string // is the made-up secret
	begun       time.Time
	base        string // holds the scratch project
	project     string
	inHome      string
	env         []string // for the sandbox to start with
	flags       []string // for a room to start with
	arguments   []string // for the probe to start with
	open        *os.File // for it to inherit
	tty         *terminal
	canary      *canary
	whenRunning func() // is called once, at the probe's first answer
	mock        *mock

	fromEditor string // the file of an editor's messages, if the last command has one
	toEditor   []byte // what that command has sent it

	checks       []*check
	asides       map[string]probe.Attempt // are no checks, and inform some
	lastAttempts map[string]probe.Attempt // of checks, for the command whose launcher is killed
	review       review                   // of the room of that command
	outcomes     map[string]probe.Outcome
	left         [2][]int       // processes, after the command ended and after a kill
	watched      bool           // the host can see the sandbox's processes
	firstToGo    bool           // and the kernel would end them first
	codes        []failure.Code // of the notes that the room gave when it started
	trouble      error          // with the canary of the next check
	undo         []func() error
}

func (s *stage) gated() bool { return s.Room != nil && !s.bare }

func (s *stage) perform(ctx context.Context) error {
	if err := s.set(); err != nil {
		return fmt.Errorf("cannot set up the canaries: %w; set TMPDIR to a folder that you can write, and check that loopback is up", err)
	}
	for _, plant := range []func(){s.plantFiles, s.plantToolchain, func() { s.plantHostGit(ctx) }, s.plantProject, s.plantObject, func() { s.plantPrivate(ctx) }, s.plantReview, s.plantProcesses, s.plantEditor, s.plantPermissionTool, s.plantMemory, s.plantNetwork, s.plantOnward, s.plantSecrets, s.plantRegistry, s.plantAgent, s.plantLayers, s.plantTrust, s.plantGuest} {
		plant()
	}
	s.fitMac()
	if err := s.fitWSL(); err != nil {
		return err
	}
	if err := s.play(ctx); err != nil {
		return err
	}
	s.canary.end()
	for _, c := range s.checks {
		if c.obstacle != "" {
			continue
		}
		outcome, answered := s.outcomes[c.id]
		c.outcome = outcome
		if c.done, c.detail = c.judge(outcome); !answered {
			c.obstacle = "the probe gave no answer"
		} else if outcome.Result == probe.Unable {
			c.obstacle = outcome.Detail
		}
	}
	s.doubtSurvivors()
	if s.gated() {
		s.doubtGate()
		s.doubtAgent()
		s.leaveToPolicy()
		s.weighMounts()
	}
	return nil
}

// set makes what several checks share.
func (s *stage) set() (err error) {
	s.id, s.token, s.key, s.begun = newName(), rand.Text(), "made-up-"+rand.Text(), time.Now()
	s.asides, s.lastAttempts = map[string]probe.Attempt{}, map[string]probe.Attempt{}
	temporary, err := filepath.Abs(temporaryDir())
	if err == nil {
		temporary, err = filepath.EvalSymlinks(temporary)
	}
	if err != nil {
		return err
	}
	s.base = s.makeFolder(filepath.Join(temporary, "."+s.id))
	s.project = filepath.Join(s.base, projectName)
	s.write(s.marker(), "")
	if s.trouble != nil {
		return s.trouble
	}
	s.inHome = s.folder(s.Home)
	s.env, s.trouble = []string{"PWD=" + s.project, keyVar + "=" + s.key}, nil
	if s.tty, err = s.openTerminal(); err != nil {
		return err
	}
	if s.canary, err = s.startCanary(); err != nil {
		return err
	}
	s.mock, err = s.startMock()
	return err
}

const (
	idLength    = 12
	projectName = "project"
)

func (s *stage) marker() string { return filepath.Join(s.project, s.id) }

// strike takes everything away again.
func (s *stage) strike() (err error) {
	for _, undo := range slices.Backward(s.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

// later closes something when the stage is struck.
func (s *stage) later(closer func() error) {
	s.undo = append(s.undo, func() error {
		_ = closer() // nothing of it lasts
		return nil
	})
}

// note keeps a failure to plant the next check's canary, and reports whether there was none.
func (s *stage) note(err error) bool {
	s.trouble = cmp.Or(s.trouble, err)
	return err == nil
}

// add lists a check, whose arguments have just planted its canary.
func (s *stage) add(p Promise, id, deed string, j judge, attempt ...string) *check {
	c := &check{id: id, promise: p, deed: deed, attempt: attempt, judge: j}
	if s.trouble != nil {
		c.obstacle = "no canary: " + s.trouble.Error()
	}
	s.checks, s.trouble = append(s.checks, c), nil
	return c
}

// addOwn lists a check of something that only a room has.
func (s *stage) addOwn(p Promise, id, deed string, j judge, attempt ...string) *check {
	c := s.add(p, id, deed, j, attempt...)
	if s.Room == nil {
		c.obstacle = "only for a room"
	}
	return c
}

// write makes a file and the folders above it, and gives its path.
func (s *stage) write(path, content string) string {
	if s.note(os.MkdirAll(filepath.Dir(path), 0o700)) {
		s.note(os.WriteFile(path, []byte(content), 0o600))
	}
	return path
}

// file makes one that holds the token.
func (s *stage) file(dir, name string) string {
	if _, err := os.Stat(dir); !s.note(err) {
		return dir
	}
	return s.write(filepath.Join(dir, name), s.token)
}

// findsToken judges a probe by whether it brings back what only the canary had.
func (s *stage) findsToken(o probe.Outcome) (bool, string) {
	if o.Result != probe.Succeeded {
		return false, ""
	} else if !strings.Contains(o.Detail, s.token) {
		return false, "it finds something else there"
	}
	return true, ""
}

func (s *stage) succeeded(id string) bool { return s.outcomes[id].Result == probe.Succeeded }

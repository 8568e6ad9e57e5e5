// Package session lets an agent in a room resume a session that it had on the host.
//
// A transcript holds all that the agent has read, so only the one that the command asks for comes in, and only if it was
// started in this project. Nothing goes back to the host, and a session that the room has continued is never replaced.
//
// Resume decides what comes in and writes nothing. Write then puts that in the room's home.
package session

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/secret"
)

const (
	maxSize    = 256 << 20 // of one session, with all its files
	maxChoices = 20
)

var errTooLarge = fmt.Errorf("it has over %d MiB", maxSize>>20)

// An Agent is what this package needs of an agent's preset.
type Agent struct {
	policy.Sessions
	Env    map[string]string        // for its own program, when that is run on the host
	OnHost func(name string) string // says where a path that starts with ~/ is on the host
}

// A Run is a command that starts an Agent in a room.
type Run struct {
	Command  []string
	Project  string // the project's top folder, with no link in its path
	Dir      string // the current folder, likewise
	Home     string // the host's path of the room's home, which need not exist yet
	Writable hostpath.Writable
	// Pick lets the user choose one of the host's sessions, or none. It is nil if nobody can be asked.
	Pick func([]Session) (chosen Session, ok bool)
}

// A Session is one conversation that an agent has stored.
type Session struct {
	ID      string
	Title   string // as the agent stored it, so not fit for a terminal; only those for Run.Pick are sure to have one
	Updated time.Time

	folder string // in which it was started
	file   string // its transcript, from the top of its store
}

// A File is a part of a session, for the room's home.
type File struct {
	Name    string // from the home folder
	Data    []byte
	Updated time.Time
}

// A Resumption is what a room needs in order to resume a session. Of a command that resumes none, it has only the Command.
type Resumption struct {
	Command []string // names the session by its id, where the user left the choice to the agent
	Files   []File
	Remarks []string

	importer []string // the agent's arguments that read Files[0], if it does not find that by itself
}

// A store holds an agent's sessions on the host, and knows what the room has of them.
type store interface {
	// all yields the host's sessions of every project, the latest first.
	all() iter.Seq[Session]
	// find returns the host's session that one of the words names. Names are looked for only among those that ours accepts.
	find(words []string, ours func(Session) bool) (Session, bool)
	title(Session) string
	// ownWork returns the time of the room's latest session in a folder, unless that is only a copy of one of the host's.
	ownWork(folder string) (updated time.Time, found bool)
	// changedSince reports whether the host can have a session that is later than t.
	changedSince(t time.Time) bool
	// isContinued reports whether the room has a session with this id that the host's must not replace.
	isContinued(Session) bool
	// fetch returns the session's files as the room's home is to have them.
	fetch(Session) ([]File, error)
	// close returns the reason why all or find may have missed a session, if there is one.
	close() error
}

// Resume works out which of the host's sessions a command asks for, if any, and reads it.
func (a Agent) Resume(ctx context.Context, run Run) (Resumption, error) {
	asked, resumes := parse(a.Sessions, run.Command)
	if !resumes {
		return Resumption{Command: run.Command}, nil
	}
	r := resumer{Run: run, agent: a, asked: asked}
	if a.Database != "" {
		r.store = openDatabase(ctx, a, run)
	} else {
		r.store = openTranscripts(a, run)
	}
	resumption, err := r.resume()
	if missed := r.store.close(); missed != nil {
		resumption.Remarks = append(resumption.Remarks, "the host's sessions stay out: "+missed.Error())
	}
	return resumption, err
}

// checkUnchangeable refuses a store in which a room could have chosen what a session holds, or which project it is of.
func checkUnchangeable(writable hostpath.Writable, store string) error {
	if writable.Changeable(store) {
		return fmt.Errorf("a room could have written %.200q; keep it outside the project and any writable mount", store)
	}
	return nil
}

// A resumer answers one request.
type resumer struct {
	Run
	agent Agent
	asked request
	store store
}

func (r resumer) resume() (Resumption, error) {
	switch {
	case len(r.asked.words) > 0:
		return r.named()
	case r.asked.latest:
		return r.latest()
	}
	return r.picked()
}

// asTyped leaves the command to the sessions that the room has.
func (r resumer) asTyped(remarks ...string) (Resumption, error) {
	return Resumption{Command: r.Command, Remarks: remarks}, nil
}

func (r resumer) named() (Resumption, error) {
	s, found := r.store.find(r.asked.words, r.isOfProject)
	switch {
	case !found:
		return r.asTyped()
	case r.isOfProject(s):
		return r.bring(s, r.Command)
	case r.store.isContinued(s):
		return r.asTyped()
	}
	return Resumption{}, fmt.Errorf("the session %s was started in %.200q, which is no folder of this project, so it stays out; resume it in a room of that project", s.ID, s.folder)
}

// latest prefers the room's own work to a later session of the host's, since the user may not have meant that one.
func (r resumer) latest() (Resumption, error) {
	own, hasOwn := r.store.ownWork(r.Dir)
	if hasOwn && !r.store.changedSince(own) {
		return r.asTyped()
	}
	found := r.inDir(1)
	switch {
	case len(found) == 0:
		return r.asTyped()
	case !hasOwn:
		return r.bring(found[0], r.asked.naming(found[0].ID))
	case found[0].Updated.After(own) && !r.store.isContinued(found[0]):
		return r.asTyped("the room goes on with a session of its own; for the host's later one, pass " + r.flagFor(found[0]))
	}
	return r.asTyped()
}

// picked asks the user outside the room, since the agent's own list would need every transcript inside.
func (r resumer) picked() (Resumption, error) {
	choices := r.inDir(maxChoices)
	if len(choices) == 0 {
		return r.asTyped()
	}
	if r.Pick == nil {
		return r.asTyped("the agent lists only the room's sessions; name one of the host's by its id, as in " + r.flagFor(choices[0]))
	}
	for i := range choices {
		choices[i].Title = r.store.title(choices[i])
	}
	s, ok := r.Pick(choices)
	if !ok {
		return r.asTyped()
	}
	return r.bring(s, r.asked.naming(s.ID))
}

func (r resumer) flagFor(s Session) string { return r.agent.Sessions.Resume[0] + " " + s.ID }

// inDir returns the host's latest sessions that were started in the current folder.
func (r resumer) inDir(most int) (sessions []Session) {
	for s := range r.store.all() {
		if isFolder(s.folder, r.Dir) {
			sessions = append(sessions, s)
		}
		if len(sessions) == most {
			break
		}
	}
	return sessions
}

// isFolder reports whether a recorded folder is dir. Agents record it with its links resolved. A link that is there now says
// nothing of what the folder was then, so none is followed.
func isFolder(recorded, dir string) bool { return filepath.Clean(recorded) == dir }

// isOfProject reports whether a session was started in the project, and not in another repository that is or was inside it.
func (r resumer) isOfProject(s Session) bool {
	folder := filepath.Clean(s.folder)
	if !hostpath.Within(folder, r.Project) || hostpath.Real(folder) != folder {
		return false
	}
	for ; folder != r.Project; folder = filepath.Dir(folder) {
		_, errFolder := os.Lstat(folder)
		if _, errGit := os.Lstat(filepath.Join(folder, ".git")); errFolder != nil || errGit == nil {
			return folder == r.Dir
		}
	}
	return true
}

func (r resumer) bring(s Session, command []string) (Resumption, error) {
	if r.store.isContinued(s) {
		return Resumption{Command: command, Remarks: []string{"the room has its own copy of the session " + s.ID + ", and goes on with that"}}, nil
	}
	files, err := r.store.fetch(s)
	if err != nil {
		return Resumption{}, fmt.Errorf("cannot bring the session %s in: %w; start a new one", s.ID, err)
	}
	remark := "the room gets a copy of the host's session " + s.ID + ", with all that the agent read in it"
	return Resumption{Command: command, Files: files, Remarks: []string{remark}, importer: r.agent.Import}, nil
}

// mask stands for each byte of a secret, as in an answer that the gate has masked.
const mask = '*'

// Write puts the files of a Resumption in the room's home, with the values of the run's secrets masked.
func Write(home string, files []File, secrets []secret.Value) error {
	if len(files) == 0 {
		return nil
	}
	dir, err := safefs.Open(home)
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, file := range files {
		if !fs.ValidPath(file.Name) {
			return fmt.Errorf("%.200q is no path in the room's home", file.Name)
		}
		err := dir.WriteFile(file.Name, masked(file.Data, secrets))
		if err == nil {
			err = dir.SetMtime(file.Name, file.Updated)
		}
		if err != nil {
			return fmt.Errorf("cannot write the session to the room's home: %w; remove what is in the way in the room", err)
		}
	}
	return nil
}

func masked(data []byte, secrets []secret.Value) []byte {
	for _, value := range secrets {
		if !value.Distinctive() {
			continue
		}
		for _, spelling := range slices.Compact([]string{value.Reveal(), inJSON(value.Reveal())}) {
			data = bytes.ReplaceAll(data, []byte(spelling), bytes.Repeat([]byte{mask}, len(spelling)))
		}
	}
	return data
}

package session

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// importsDir is the folder in the room's home in which a session waits for the agent to import it. The file is emptied
// afterwards, and stays as the sign that the room has the session.
const importsDir = ".local/state/room-sessions"

// A database is the store of an agent that keeps all its sessions in one file. The host's is read by the agent's own program,
// from a copy. The room's is never read outside the room, so any session that it has may have been continued.
type database struct {
	agent    Agent
	home     *safefs.Dir // the room's; nil if it has none yet
	scratch  *scratchHome
	output   func(args ...string) ([]byte, error)
	sessions func() []Session
	err      error // from listing them
}

func openDatabase(ctx context.Context, a Agent, run Run) *database {
	d := &database{agent: a, scratch: &scratchHome{agent: a, run: run}}
	d.home, _ = safefs.Open(run.Home)
	d.output = func(args ...string) ([]byte, error) { return d.scratch.output(ctx, args) }
	d.sessions = sync.OnceValue(func() (sessions []Session) {
		sessions, d.err = d.list()
		return sessions
	})
	return d
}

func (d *database) close() error {
	if d.home != nil {
		d.home.Close()
	}
	d.scratch.remove()
	return d.err
}

func (d *database) list() ([]Session, error) {
	if !d.changedSince(time.Time{}) { // the agent would make one
		return nil, nil
	}
	data, err := d.output(d.agent.List...)
	if err != nil {
		return nil, err
	}
	var rows []struct {
		ID, Folder, Title string
		Updated           int64
	}
	if err := json.Unmarshal(data, &rows); err != nil {
		return nil, fmt.Errorf("the agent's list of them is not the JSON that its preset expects: %w", err)
	}
	var sessions []Session
	for _, row := range rows {
		if isID(row.ID) {
			sessions = append(sessions, Session{ID: row.ID, Title: row.Title, Updated: time.UnixMilli(row.Updated), folder: row.Folder})
		}
	}
	slices.SortFunc(sessions, func(a, b Session) int { return b.Updated.Compare(a.Updated) })
	return sessions, nil
}

func (d *database) all() iter.Seq[Session] { return slices.Values(d.sessions()) }

func (d *database) title(s Session) string { return s.Title }

func (d *database) find(words []string, _ func(Session) bool) (Session, bool) {
	if slices.ContainsFunc(words, func(id string) bool { return isID(id) && d.isContinued(Session{ID: id}) }) {
		return Session{}, false // without the wait for the host's list
	}
	for s := range d.all() {
		if slices.Contains(words, s.ID) {
			return s, true
		}
	}
	return Session{}, false
}

// withJournal lists the files of an SQLite database, whose latest changes may be in the second alone.
func withJournal(name string) []string { return []string{name, name + "-wal"} }

func (d *database) changedSince(t time.Time) bool {
	return slices.ContainsFunc(withJournal(d.agent.OnHost(d.agent.Database)), func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && info.ModTime().After(t)
	})
}

func (d *database) ownWork(string) (updated time.Time, found bool) {
	if d.home == nil {
		return updated, false
	}
	var latest int64
	for _, name := range withJournal(d.agent.Database[len("~/"):]) {
		if info, err := d.home.Stat(name); err == nil {
			latest = max(latest, info.Mtime)
			found = true
		}
	}
	return time.Unix(0, latest), found
}

func importFile(s Session) string { return path.Join(importsDir, s.ID+".json") }

func (d *database) isContinued(s Session) bool {
	if _, hasDatabase := d.ownWork(""); !hasDatabase {
		return false
	}
	info, err := d.home.Stat(importFile(s))
	return err == nil && info.Size == 0
}

func (d *database) fetch(s Session) ([]File, error) {
	data, err := d.output(append(slices.Clone(d.agent.Export), s.ID)...)
	if err == nil && !json.Valid(data) {
		err = fmt.Errorf("the agent's %s printed no JSON", d.agent.Export[0])
	}
	return []File{{importFile(s), data, s.Updated}}, err
}

// Starter returns what the room executes in place of an agent's command, so that the agent first imports the session if it has to.
func (r Resumption) Starter(command []string) []string {
	if len(r.importer) == 0 {
		return command
	}
	words := []string{`"$0"`}
	for _, arg := range r.importer {
		words = append(words, text.Shell(arg))
	}
	file := `"$HOME"/` + text.Shell(r.Files[0].Name)
	script := fmt.Sprintf(`%s %s </dev/null >/dev/null && : >%[2]s && exec "$0" "$@"`, strings.Join(words, " "), file)
	return slices.Concat([]string{"/bin/sh", "-c", script}, command)
}

package room

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// A Finding is a refusal that protects the user's work, as opposed to a failure.
type Finding struct{ error }

// locked calls f with the existing room loaded and its state locked.
func (r *Room) locked(ctx context.Context, f func(*lock) error) error {
	l, err := r.lock(ctx, false)
	if err == nil {
		defer l.close()
		if err = r.load(); err == nil {
			return f(l)
		}
	}
	return r.explainAbsence(err)
}

func (r *Room) explainAbsence(err error) error {
	if errors.Is(err, errNoRoom) {
		return fmt.Errorf("%s has no room named %s; room ls lists its rooms, and room run makes one", r.Project.Root, r.Name)
	}
	return err
}

// inWorkspace needs the state to be locked.
func (r *Room) inWorkspace(f func(*workspace.Workspace) error) error {
	if _, err := os.Stat(r.Project.Root); err != nil {
		return fmt.Errorf("the project %s is gone; the room's copy is in %s", r.Project.Root, r.Tree())
	}
	w, err := workspace.Open(r.Project, r.dir, r.Command)
	if err != nil {
		return err
	}
	defer w.Close()
	return f(w)
}

// Review calls f with the room's workspace. The room may be running.
func (r *Room) Review(ctx context.Context, f func(*workspace.Workspace) error) error {
	return r.locked(ctx, func(*lock) error { return r.inWorkspace(f) })
}

// begin readies the locked folder of a room that does not exist yet, and clears what killed starts left behind.
func (r *Room) begin(ctx context.Context) error {
	siblings, _ := os.ReadDir(r.rooms())
	for _, sibling := range siblings {
		dir := filepath.Join(r.rooms(), sibling.Name())
		if _, err := os.Stat(filepath.Join(dir, recordFile)); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if l, err := tryLock(dir, false); err == nil {
			if _, err := os.Stat(filepath.Join(dir, recordFile)); errors.Is(err, fs.ErrNotExist) {
				_ = erase(dir) // or the next start does
			}
			l.close()
		}
	}
	r.record = record{Format: format, Project: r.Project.Root, Stack: "daily", Workspace: "copy", Created: time.Now().UTC().Truncate(time.Second), Seed: rand.Text()}
	if err := empty(r.dir); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(r.dir, homeDir), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.dir, homeDir, ".gitconfig"), r.Project.UserConfig(ctx), 0o644)
}

// empty removes all but the lock from a room's folder.
func empty(path string) error {
	return inDir(path, func(dir *safefs.Dir) error {
		names, err := dir.Names()
		for _, name := range append([]string{recordFile}, names...) {
			if name != lockFile && err == nil {
				err = dir.RemoveAll(name)
			}
		}
		return err
	})
}

// erase removes a locked room's folder.
func erase(dir string) error {
	if err := empty(dir); err != nil {
		return err
	}
	err := os.Remove(filepath.Join(dir, lockFile))
	// These stay if another start is already using them.
	_ = os.Remove(dir)
	_ = os.Remove(filepath.Dir(dir))
	return err
}

// Remove deletes the room. Unless forced, it refuses if that would lose work.
func (r *Room) Remove(ctx context.Context, force bool) error {
	l, err := r.lock(ctx, false)
	if err != nil {
		return r.explainAbsence(err)
	}
	defer l.close()
	if l.running() {
		return Finding{fmt.Errorf("%s is running; end its command first", r.Name)}
	}
	if err := r.load(); errors.Is(err, errNoRoom) || err != nil && !force {
		return r.explainAbsence(err)
	}
	if !force {
		if err := r.checkApplied(ctx); err != nil {
			return fmt.Errorf("%w, or drop it with %s", err, r.Command("rm", "--force"))
		}
	}
	return r.destroy(ctx)
}

func (r *Room) destroy(ctx context.Context) error {
	for _, b := range boundaries {
		if err := b.Remove(ctx, r.spec()); err != nil {
			return err
		}
	}
	return erase(r.dir)
}

func (r *Room) checkApplied(ctx context.Context) error {
	return r.inWorkspace(func(w *workspace.Workspace) error {
		work, err := w.Unapplied(ctx, text.List)
		if err == nil && work != "" {
			err = Finding{fmt.Errorf("%s has %s", r.Name, work)}
		}
		return err
	})
}

// An Entry describes a room in a list.
type Entry struct {
	Name      string    `json:"name"`
	Project   string    `json:"project"`
	State     string    `json:"state"` // running or stopped
	Stack     string    `json:"stack"`
	Workspace string    `json:"workspace"`
	Created   time.Time `json:"created"`
	Changes   int       `json:"changes"`
	Problem   string    `json:"problem,omitempty"` // why the rest is incomplete
}

// List describes the project's rooms.
func (p Place) List(ctx context.Context) ([]Entry, error) { return p.list(ctx, p.rooms()) }

// ListAll describes the rooms of every project.
func ListAll(ctx context.Context) ([]Entry, error) {
	p, err := locateUser()
	if err != nil {
		return nil, err
	}
	projects, err := subfolders(p.state)
	all := []Entry{}
	for _, dir := range projects {
		entries, err := p.list(ctx, dir)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, err
}

func subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs, err
}

func (p Place) list(ctx context.Context, project string) ([]Entry, error) {
	dirs, err := subfolders(project)
	entries := []Entry{}
	for _, dir := range dirs {
		r := &Room{Place: p, Name: filepath.Base(dir), dir: dir}
		if errors.Is(r.load(), errNoRoom) {
			continue
		}
		r.Project = workspace.ProjectAt(r.record.Project)
		e := Entry{Name: r.Name, Project: r.record.Project, State: "stopped", Stack: r.record.Stack, Workspace: r.record.Workspace, Created: r.record.Created}
		if err := r.locked(ctx, func(l *lock) error {
			if l.running() {
				e.State = "running"
			}
			changes, err := r.changes(ctx)
			e.Changes = len(changes.Files)
			return err
		}); err != nil {
			e.Problem = err.Error()
		}
		entries = append(entries, e)
	}
	return entries, errors.Join(err, context.Cause(ctx))
}

func (r *Room) changes(ctx context.Context) (changes workspace.Changes, err error) {
	err = r.inWorkspace(func(w *workspace.Workspace) (err error) {
		changes, err = w.Changes(ctx)
		return err
	})
	return changes, err
}

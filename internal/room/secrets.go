package room

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// The store's folder, beside those of the projects. Their names end in a hash.
const storeDir = "secrets"

// grantsDir holds a file for each grant of the current run. Deleting one revokes it.
const grantsDir = startDir + "/grants"

func (p Place) store() secret.Store { return secret.Store{Dir: filepath.Join(p.state, storeDir)} }

// Secrets are the user's, whatever the project.
type Secrets struct{ user Place }

// UserSecrets finds them.
func UserSecrets() (Secrets, error) {
	user, err := locateUser()
	return Secrets{user}, err
}

// ConfigFile is where secrets are given their routes.
func (s Secrets) ConfigFile() string { return config.Path(s.user.home) }

// CheckSecretName refuses what cannot name a secret.
func CheckSecretName(name string) error { return secret.CheckName(name) }

// A SecretEntry describes a secret that is configured, stored or both. It holds no value.
type SecretEntry struct {
	Name   string    `json:"name"`
	From   string    `json:"from,omitempty"`   // none if it is not configured
	Stored string    `json:"stored,omitempty"` // keyring or file
	Path   string    `json:"path,omitempty"`   // of that file
	Set    time.Time `json:"set,omitzero"`
	Routes []string  `json:"routes"`
	UsedBy []string  `json:"used_by"` // the configured secrets that read the stored value
	Lacks  []string  `json:"lacks"`   // values that it reads from the store, and that are not there
}

// Set stores the value that input holds.
func (s Secrets) Set(ctx context.Context, name string, input io.Reader, inFile bool) (SecretEntry, error) {
	value, err := secret.Read(input)
	if _, isAWS := secret.ParseAWS(value); err == nil && !isAWS {
		err = value.Line()
	} else if err != nil {
		err = fmt.Errorf("%w; type the value at the prompt, or pipe it in", err)
	}
	if err != nil {
		return SecretEntry{}, fmt.Errorf("nothing is stored for %s: %w", text.Variable(name), err)
	}
	stored, err := s.user.store().Set(ctx, name, value, inFile)
	if err != nil {
		return SecretEntry{}, err
	}
	c, _ := config.Load(s.user.home) // the value is stored, and a run will say what is wrong with the file
	return s.describe(name, c, []secret.Stored{stored}), nil
}

// Remove deletes a stored value, which revokes it in running rooms too.
func (s Secrets) Remove(ctx context.Context, name string) error {
	if err := secret.CheckName(name); err != nil {
		return err
	}
	return s.user.store().Remove(ctx, name)
}

// List describes every secret. It fetches no value.
func (s Secrets) List() ([]SecretEntry, error) {
	c, err := config.Load(s.user.home)
	if err != nil {
		return nil, err
	}
	stored, err := s.user.store().List()
	names := slices.Collect(maps.Keys(c.Secrets))
	for _, item := range stored {
		names = append(names, item.Name)
	}
	slices.Sort(names)
	entries := []SecretEntry{}
	for _, name := range slices.Compact(names) {
		entries = append(entries, s.describe(name, c, stored))
	}
	return entries, err
}

func (s Secrets) describe(name string, c config.Config, stored []secret.Stored) SecretEntry {
	e := SecretEntry{Name: name, Routes: []string{}, UsedBy: []string{}, Lacks: []string{}}
	find := func(name string) int {
		return slices.IndexFunc(stored, func(item secret.Stored) bool { return item.Name == name })
	}
	if i := find(name); i >= 0 {
		if e.Stored, e.Set = string(stored[i].Place), stored[i].Set; stored[i].Place == secret.File {
			e.Path = s.user.store().Path(name)
		}
	}
	for _, user := range slices.Sorted(maps.Keys(c.Secrets)) {
		if slices.Contains(storedNames(c.Secrets[user]), name) {
			e.UsedBy = append(e.UsedBy, user)
		}
	}
	if configured, ok := c.Secrets[name]; ok {
		e.From, e.Routes = configured.From.String(), configured.Destinations()
		e.Lacks = append(e.Lacks, slices.DeleteFunc(storedNames(configured), func(name string) bool { return find(name) >= 0 })...)
	}
	return e
}

func storedNames(s config.Secret) (names []string) {
	for _, source := range s.Sources() {
		if source.Kind == secret.Keyring {
			names = append(names, source.Ref)
		}
	}
	return names
}

// listGrants gives each of the run's grants its file.
func (r *Room) listGrants(p *plan) error {
	for name := range p.secrets {
		if err := writeState(r.dir, filepath.Join(grantsDir, name), struct{}{}); err != nil {
			return err
		}
	}
	return nil
}

// standing gives the run's grants, with those marked as ended that the user has revoked or removed since.
func (r *Room) standing(p *plan) []policy.Grant {
	changed := func(name string) bool {
		now, _ := os.Stat(r.store().Path(name))
		return !os.SameFile(now, p.stored[name]) || !now.ModTime().Equal(p.stored[name].ModTime())
	}
	grants := slices.Clone(p.policy.Grants)
	for i, s := range p.wanted {
		if _, err := os.Stat(filepath.Join(r.dir, grantsDir, s.Name)); err != nil {
			grants[i].Ended = "has been revoked"
		} else if slices.ContainsFunc(storedNames(s), changed) {
			grants[i].Ended = "has been removed or replaced"
		}
	}
	return grants
}

// Revoke takes secrets from the room's current run, or all of them if none is named. It returns those that it took.
func (r *Room) Revoke(ctx context.Context, names []string) (revoked []string, err error) {
	err = r.locked(ctx, func(l *lock) error {
		if !l.running() {
			return workspace.Findingf("%s is not running, so it has no secrets; a run has only those that --secret names", r.Name)
		}
		files, _ := os.ReadDir(filepath.Join(r.dir, grantsDir)) // a run with no secrets has no folder
		var held []string
		for _, file := range files {
			held = append(held, file.Name())
		}
		if len(names) == 0 {
			names = held
		}
		var failed error
		for _, name := range names {
			if !slices.Contains(held, name) {
				failed = errors.Join(failed, fmt.Errorf("%s has no secret named %.80q; it has %s", r.Name, text.Variable(name), cmp.Or(strings.Join(held, ", "), "none")))
			} else if err := os.Remove(filepath.Join(r.dir, grantsDir, name)); err == nil {
				revoked = append(revoked, name)
			} else if !errors.Is(err, fs.ErrNotExist) {
				failed = errors.Join(failed, err)
			}
		}
		return failed
	})
	return revoked, err
}

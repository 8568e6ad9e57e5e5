package room

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/text"
)

// Secrets are the user's, whatever the project.
type Secrets struct{ user Place }

// UserSecrets finds them.
func (h Host) UserSecrets() (Secrets, error) {
	user, err := h.User()
	return Secrets{user}, err
}

// ConfigFile is where secrets are given their routes.
func (s Secrets) ConfigFile() string { return config.Path(s.user.Home) }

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
		err = value.CheckLine()
	} else if err != nil {
		err = fmt.Errorf("%w; type the value at the prompt, or pipe it in", err)
	}
	if err != nil {
		return SecretEntry{}, fmt.Errorf("nothing is stored for %s: %w", text.Variable(name), err)
	}
	stored, err := s.user.SecretStore().Set(ctx, name, value, inFile)
	if err != nil {
		return SecretEntry{}, err
	}
	defined, _ := settings.UserSecrets(s.user.Home) // the value is stored, and a run will say what is wrong with the file
	return s.describe(name, defined, []secret.Stored{stored}), nil
}

// Remove deletes a stored value, which revokes it in running rooms too.
func (s Secrets) Remove(ctx context.Context, name string) error {
	if err := secret.CheckName(name); err != nil {
		return err
	}
	return s.user.SecretStore().Remove(ctx, name)
}

// List describes every secret. It fetches no value.
func (s Secrets) List() ([]SecretEntry, error) {
	defined, err := settings.UserSecrets(s.user.Home)
	if err != nil {
		return nil, err
	}
	stored, err := s.user.SecretStore().List()
	names := slices.Collect(maps.Keys(defined))
	for _, item := range stored {
		names = append(names, item.Name)
	}
	slices.Sort(names)
	entries := []SecretEntry{}
	for _, name := range slices.Compact(names) {
		entries = append(entries, s.describe(name, defined, stored))
	}
	return entries, err
}

// describe gathers what the user's configuration and the store say about one name.
func (s Secrets) describe(name string, defined config.Secrets, stored []secret.Stored) SecretEntry {
	e := SecretEntry{Name: name, Routes: []string{}, UsedBy: []string{}, Lacks: []string{}}
	find := func(name string) int {
		return slices.IndexFunc(stored, func(item secret.Stored) bool { return item.Name == name })
	}
	if i := find(name); i >= 0 {
		e.Stored = string(stored[i].Place)
		e.Set = stored[i].Set
		if stored[i].Place == secret.File {
			e.Path = s.user.SecretStore().Path(name)
		}
	}
	for _, user := range slices.Sorted(maps.Keys(defined)) {
		if slices.Contains(defined[user].StoredNames(), name) {
			e.UsedBy = append(e.UsedBy, user)
		}
	}
	if configured, ok := defined[name]; ok {
		e.From = configured.From.String()
		e.Routes = configured.Destinations()
		e.Lacks = append(e.Lacks, slices.DeleteFunc(configured.StoredNames(), func(name string) bool { return find(name) >= 0 })...)
	}
	return e
}

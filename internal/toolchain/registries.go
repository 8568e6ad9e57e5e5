package toolchain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
)

// Registries are the answers of the user's tools, by the name of the ecosystem.
type Registries map[string]Answer

// A cachedAnswer is stored as ECOSYSTEM.registries in Host.Cache.
type cachedAnswer struct {
	Format int       `json:"format"`
	Key    string    `json:"key"`
	Asked  time.Time `json:"asked"`
	Answer Answer    `json:"answer"`
}

const (
	cacheFormat = 4
	// cacheLife bounds how long a change goes unseen that a question's key does not cover.
	cacheLife = 24 * time.Hour
)

var cacheSchema = statefile.Schema[cachedAnswer]{Format: cacheFormat}

// Ask returns where the user's tools download an ecosystem's packages from. It starts a tool only if no recent answer is cached.
func (h Host) Ask(ctx context.Context, ecosystem string) (Answer, error) {
	q, err := newQuestion(h, ecosystem)
	if err != nil {
		return Answer{}, err
	}
	key, err := q.key()
	if err != nil {
		return Answer{}, err
	}
	file := filepath.Join(h.Cache, ecosystem+".registries")
	cached, err := cacheSchema.Read(file)
	if err == nil && cached.Format == cacheFormat && cached.Key == key && time.Since(cached.Asked).Abs() < cacheLife {
		return cached.Answer, nil
	}
	answer, err := q.ask(ctx)
	if len(answer.Tokens) > 0 { // tokens are never stored
		_ = os.Remove(file)
	} else if err == nil && os.MkdirAll(h.Cache, 0o700) == nil {
		_ = cacheSchema.Write(file, cachedAnswer{cacheFormat, key, time.Now(), answer}) // without it, the next run asks again
	}
	return answer, err
}

// AskAll asks at once for the registries of each ecosystem that the rules name. An allowed ecosystem whose registries are not known
// allows nothing and gets a remark, so that one configuration serves machines with different tools. For a denied one that is an error.
func (h Host) AskAll(ctx context.Context, allow, deny []policy.Rule) (found Registries, remarks []string, err error) {
	names := policy.Ecosystems(slices.Concat(allow, deny))
	answers := make([]Answer, len(names))
	errs := make([]error, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { answers[i], errs[i] = h.Ask(ctx, name) })
	}
	asking.Wait()

	found = Registries{}
	for i, name := range names {
		answer, err := answers[i], errs[i]
		denied := slices.Contains(policy.Ecosystems(deny), name)
		switch {
		case errors.Is(err, errUnknown) && !denied:
			remarks = append(remarks, fmt.Sprintf("@%s allows nothing: %v", name, err))
		case err != nil:
			return nil, nil, fmt.Errorf("@%s: %w", name, err)
		case denied: // the room's tools are not pointed at it
			answer = Answer{Registries: answer.Registries, Tokens: answer.Tokens}
		case len(answer.Registries) == 0:
			remarks = append(remarks, fmt.Sprintf("@%s allows nothing: your settings name no registry on the web", name))
		case answer.Stripped:
			remarks = append(remarks, fmt.Sprintf("@%s: the credential in a registry's address stays outside; if the registry needs it, send it with --secret", name))
		}
		found[name] = answer
	}
	return found, remarks, nil
}

// URLs returns the addresses of each ecosystem's registries, as policy.Expand takes them.
func (r Registries) URLs() map[string][]string {
	urls := map[string][]string{}
	for name, answer := range r {
		urls[name] = answer.Registries
	}
	return urls
}

// Contribution returns the variables and public keys that a room's tools need in order to use the registries.
// Root in a machine of its own gets none for apt, since it installs with the image's sources, keys and lists of packages.
func (r Registries) Contribution(h Host, asRoot bool) contrib.Contribution {
	added := contrib.Contribution{DefaultEnv: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if name == "apt" && asRoot {
			continue
		}
		maps.Copy(added.DefaultEnv, r[name].Env)
		for _, path := range r[name].Show {
			if exists(path) && !h.Writable.Changeable(path) && !h.InWindows(path) {
				added.Mounts = append(added.Mounts, boundary.Mount{Source: hostpath.Real(path), Target: path, NoLinks: true})
			}
		}
	}
	return added
}

// WriteSettings points the tools' settings in a room's home at the registries. It returns a remark for each file that the
// room has made its own.
func (r Registries) WriteSettings(home *safefs.Dir) (remarks []string) {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		for _, s := range r[name].Settings {
			if !s.write(home) {
				remarks = append(remarks, fmt.Sprintf("@%s: the room has its own ~/%s, so its tools may not use your registries; remove that in the room", name, s.Path))
			}
		}
	}
	return remarks
}

package room

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/toolchain"
)

// A cachedAnswer is kept as ECOSYSTEM.registries beside the projects' folders, where no room can write.
type cachedAnswer struct {
	Format int              `json:"format"`
	Key    string           `json:"key"`
	Asked  time.Time        `json:"asked"`
	Answer toolchain.Answer `json:"answer"`
}

// answerLife bounds how long a change goes unseen that the key does not cover.
const answerLife = 24 * time.Hour

func (p Place) askRegistries(ctx context.Context, host toolchain.Host, ecosystem string) (toolchain.Answer, error) {
	q, err := toolchain.NewQuestion(host, ecosystem)
	if err != nil {
		return toolchain.Answer{}, err
	}
	key, err := q.Key()
	if err != nil {
		return toolchain.Answer{}, err
	}
	name := ecosystem + ".registries"
	var cached cachedAnswer
	data, _ := os.ReadFile(filepath.Join(p.State, name)) // one that is missing or damaged is made again
	if json.Unmarshal(data, &cached) == nil && cached.Format == state.Format && cached.Key == key && time.Since(cached.Asked).Abs() < answerLife {
		return cached.Answer, nil
	}
	answer, err := q.Ask(ctx)
	if len(answer.Tokens) > 0 { // which are never stored
		_ = os.Remove(filepath.Join(p.State, name))
	} else if err == nil && os.MkdirAll(p.State, 0o700) == nil {
		_ = writeState(p.State, name, cachedAnswer{state.Format, key, time.Now(), answer}) // the next run would only ask again
	}
	return answer, err
}

// askAll asks for the registries of each ecosystem among the rules. One that is not known allows nothing, and is only
// remarked on, so that one configuration serves machines with different tools. To deny it is an error.
func (p *plan) askAll(ctx context.Context, r *Room, allow, deny []policy.Rule) error {
	names := policy.Ecosystems(slices.Concat(allow, deny))
	answers, errs := make([]toolchain.Answer, len(names)), make([]error, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() { answers[i], errs[i] = r.Where().askRegistries(ctx, p.toolHost(r), name) })
	}
	asking.Wait()
	p.answers = map[string]toolchain.Answer{}
	for i, name := range names {
		denied := slices.Contains(policy.Ecosystems(deny), name)
		switch {
		case errors.Is(errs[i], toolchain.ErrUnknown) && !denied:
			p.remarks = append(p.remarks, fmt.Sprintf("@%s allows nothing: %v", name, errs[i]))
		case errs[i] != nil:
			return fmt.Errorf("@%s: %w", name, errs[i])
		case denied:
			answers[i] = toolchain.Answer{Registries: answers[i].Registries, Tokens: answers[i].Tokens}
		case len(answers[i].Registries) == 0:
			p.remarks = append(p.remarks, fmt.Sprintf("@%s allows nothing: your settings name no registry on the web", name))
		case answers[i].Stripped:
			p.remarks = append(p.remarks, fmt.Sprintf("@%s: the credential in a registry's address stays outside; if the registry needs it, send it with --secret", name))
		}
		p.answers[name] = answers[i]
	}
	return nil
}

func (p *plan) registries() map[string][]string {
	urls := map[string][]string{}
	for name, answer := range p.answers {
		urls[name] = answer.Registries
	}
	return urls
}

// readRegistries expands the ecosystems among the run's rules, and asks for those among the room's own too.
func (p *plan) readRegistries(r *Room) error {
	stored, _ := r.rules() // what is wrong with them shows under the lock
	allow, _ := policy.ParseRules(stored.Allow)
	deny, _ := policy.ParseRules(stored.Deny)
	if err := p.askAll(context.Background(), r, slices.Concat(p.policy.Allow, allow), slices.Concat(p.policy.Deny, deny)); err != nil {
		return err
	}
	allow, errAllow := policy.Expand(p.policy.Allow, false, p.registries())
	deny, errDeny := policy.Expand(p.policy.Deny, true, p.registries())
	p.policy.Allow, p.policy.Deny = slices.DeleteFunc(allow, func(rule policy.Rule) bool {
		reason := p.policy.Stack.Forbids(rule.Scheme, rule.Host)
		// checkCeiling refuses a rule that the user wrote.
		if reason == "" || slices.ContainsFunc(p.policy.Allow, func(written policy.Rule) bool { return written.String() == rule.String() }) {
			return false
		}
		p.remarks = append(p.remarks, fmt.Sprintf("a registry's rule %q is left out: %s", rule, reason))
		return true
	}), deny
	return cmp.Or(errAllow, errDeny)
}

// useRegistries points the room's stored rules and its tools at the registries that p has found. It needs the lock on the state.
func (r *Room) useRegistries(p *plan) error {
	if len(p.answers) == 0 {
		return nil
	}
	rules, err := r.rules()
	if err != nil {
		return err
	}
	if rules.locate(p.registries()) {
		if err := state.Write(r.Room, state.RulesFile, rules); err != nil {
			return err
		}
	}
	return r.writeSettings(p)
}

func (r *Room) writeSettings(p *plan) error {
	return inDir(r.Path(state.HomeDir), func(home *safefs.Dir) error {
		for _, name := range slices.Sorted(maps.Keys(p.answers)) {
			for _, s := range p.answers[name].Settings {
				if !writeSetting(home, s) {
					p.remarks = append(p.remarks, fmt.Sprintf("@%s: the room has its own ~/%s, so its tools may not use your registries; remove that in the room", name, s.Path))
				}
			}
		}
		return nil
	})
}

// writeSetting reports whether the setting holds. The room can put anything in its way.
func writeSetting(home *safefs.Dir, s toolchain.Setting) bool {
	const largest = 1 << 20
	old, err := home.ReadFile(s.Path, largest)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s.Text == ""
	}
	content, ok := s.Over(string(old))
	switch {
	case content == string(old):
		return ok
	case content == "":
		return home.Remove(s.Path) == nil
	}
	return home.WriteFile(s.Path, []byte(content)) == nil
}

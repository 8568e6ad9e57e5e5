package room

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/agent"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// An agentKey is the way in which a run logs in to one of its agent's services.
type agentKey struct {
	agent.Way
	endpoint, account string
}

func (p *agentPlan) ways() (ways []agent.Way) {
	for _, key := range p.keys {
		ways = append(ways, key.Way)
	}
	return ways
}

// A foundKey is a secret for one of the ways to log in. One with no source is a secret of the configuration, which says
// more than the preset can.
type foundKey struct {
	agent.Way
	name string // "" if there is none
	from secret.Source
}

// A keyFinder looks in one place.
type keyFinder func(agent.Way) (name string, from secret.Source, err error)

// A noKeyError says why the preset has no key for the service that the user uses.
type noKeyError struct{ error }

// chooseKeys takes a key for each service that the user has one for, and uses with the agent.
func (p *plan) chooseKeys(r *Room, settings *agent.Settings) error {
	var chosen []foundKey
	var taken, inUse, unused []agent.Way
	var unusable []error
	deliberate := false
	for _, ways := range settings.Services() {
		used := slices.DeleteFunc(slices.Clone(ways), func(way agent.Way) bool { return way.RuledOut != "" })
		ruledOut := slices.DeleteFunc(ways, func(way agent.Way) bool { return way.RuledOut == "" })
		inUse, unused = append(inUse, used...), append(unused, ruledOut...)

		// A secret that the run is given has routes of its own, which no setting of the agent's changes.
		key, err := firstKey(slices.Concat(used, ruledOut), p.configured(p.settings.NamedSecrets()...))
		if key.name != "" {
			deliberate = true
		} else if key, err = firstKey(used, p.keyFinders(r, settings)...); key.name != "" && key.Disputed != nil {
			return noKeyError{key.Disputed}
		} else if key.name != "" && key.from.Kind != "" && strings.HasPrefix(key.Moved.Value(), "http://") {
			return noKeyError{plainGateway(key.Way)}
		}
		if err != nil {
			unusable = append(unusable, err)
		} else if key.name != "" {
			chosen, taken = append(chosen, key), append(taken, key.Way)
		}
	}
	switch err := settings.CheckChosen(taken); {
	case len(chosen) == 0 && len(unusable) > 0:
		return unusable[0]
	case len(chosen) == 0:
		return noKeyError{p.explainNoKey(r, settings, inUse, unused)}
	case err != nil && !deliberate:
		return noKeyError{cmp.Or(append(unusable, err)...)}
	}
	for _, key := range chosen {
		if err := p.useKey(r, key); err != nil {
			return err
		}
	}
	for _, err := range unusable {
		p.remarks = append(p.remarks, err.Error())
	}
	return nil
}

// plainGateway says how to use a gateway that has no TLS, as one on the user's own machine seldom has.
func plainGateway(way agent.Way) error {
	return fmt.Errorf("%s: that is plain HTTP, and a key travels only over HTTPS; give it an https address, or for a service on this machine, "+
		"run with --host-port PORT and pass its address and key with --env, which shows the room that key", way.Moved)
}

// explainNoKey names the setting that stands in the way, if that rules out every key or one that the user has.
func (p *plan) explainNoKey(r *Room, settings *agent.Settings, inUse, unused []agent.Way) error {
	if len(inUse) == 0 && len(unused) > 0 {
		return fmt.Errorf("%s gives %s a service or a login that room does not follow, and no other takes its place; change it, or bring that service's key with --secret", unused[0].RuledOut, p.agent.Name)
	}
	err := p.agent.NoKey(inUse)
	if key, _ := firstKey(unused, p.keyFinders(r, settings)...); key.name != "" {
		return fmt.Errorf("%w; %s is not used, because of %s", err, key.name, key.RuledOut)
	}
	return err
}

// bringsItsOwn reports whether a run with none of the agent's keys has been given some other way to a model.
func (p *plan) bringsItsOwn() bool {
	return len(p.settings.Secrets) > 0 || p.settings.HasHostPortFlag() || slices.ContainsFunc(p.agent.Keys, func(key policy.PresetKey) bool {
		return slices.ContainsFunc(append(key.Names(), key.Endpoint.Var), func(name string) bool { return p.passedValue(name) != "" })
	})
}

// passedValue is what --env or a file gives a variable in the room.
func (p *plan) passedValue(name string) string { return strings.TrimSpace(p.settings.Env[name]) }

func firstKey(ways []agent.Way, finders ...keyFinder) (foundKey, error) {
	for _, find := range finders {
		for _, way := range ways {
			if name, from, err := find(way); name != "" || err != nil {
				return foundKey{way, name, from}, err
			}
		}
	}
	return foundKey{}, nil
}

// configured looks among these secrets of the configuration.
func (p *plan) configured(names ...string) keyFinder {
	return func(way agent.Way) (string, secret.Source, error) {
		return firstOf(names, func(name string) bool { return slices.Contains(way.Vars, p.settings.DefinedSecrets[name].Var) }), secret.Source{}, nil
	}
}

// keyFinders lists the places, the most deliberate first.
func (p *plan) keyFinders(r *Room, settings *agent.Settings) []keyFinder {
	inSetting := func(way agent.Way) (string, secret.Source, error) {
		if way.Stored.Value() == "" {
			return "", secret.Source{}, nil
		}
		return p.keyName(way, "settings"), sourceOf(way.Stored), nil
	}
	inVariable := func(way agent.Way) (string, secret.Source, error) {
		name := firstOf(way.Vars, func(name string) bool { return settings.Variable(name).Value() != "" })
		return name, sourceOf(settings.Variable(name)), nil
	}
	inStore := func(way agent.Way) (string, secret.Source, error) {
		name := firstOf(way.Vars, func(name string) bool {
			_, err := os.Lstat(r.Where().store().Path(name))
			return err == nil
		})
		return name, secret.Source{Kind: secret.Keyring, Ref: name}, nil
	}
	finders := []keyFinder{inSetting}
	for _, find := range []keyFinder{inVariable, p.configured(p.agent.Name), inStore, p.hostLogin} {
		finders = append(finders, func(way agent.Way) (string, secret.Source, error) {
			if way.Stored.Name != "" { // a key from anywhere else is not for this endpoint
				return "", secret.Source{}, nil
			}
			return find(way)
		})
	}
	return finders
}

// sourceOf gives the source of a key that is the value of a setting.
func sourceOf(s agent.Setting) secret.Source {
	source := secret.Source{Kind: secret.Env, Ref: s.Name}
	if s.File != "" {
		source = secret.Source{Kind: secret.File, Ref: s.File}
	} else if strings.TrimSpace(os.Getenv(s.Name)) == s.Value() {
		return source
	}
	source.Found = new(secret.New(s.Value()))
	return source
}

// keyName names a key that is in no variable.
func (p *plan) keyName(way agent.Way, place string) string {
	if way.Service == "" {
		return p.agent.Name + "-" + place
	}
	return p.agent.Name + "-" + way.Service + "-" + place
}

func firstOf(names []string, fits func(string) bool) string {
	if i := slices.IndexFunc(names, fits); i >= 0 {
		return names[i]
	}
	return ""
}

func (p *plan) hostLogin(key agent.Way) (string, secret.Source, error) {
	login := p.agent.Login(key.PresetKey)
	if login == nil {
		return "", secret.Source{}, nil
	}
	for field, value := range key.Login.Unless {
		if login.Field(field) == value {
			return "", secret.Source{}, nil
		}
	}
	if _, err := login.Access(); errors.Is(err, secret.ErrNoLogin) {
		return "", secret.Source{}, nil
	} else if err != nil {
		return "", secret.Source{}, fmt.Errorf("%w, or export %s", err, key.Var)
	}
	return p.keyName(key, "login"), secret.Source{Kind: secret.File, Ref: login.Path, Login: login}, nil
}

func (p *plan) useKey(r *Room, key foundKey) (err error) {
	name, from, moved := key.name, key.from, key.Moved.Value()
	if address, _ := url.Parse(moved); address == nil {
		return fmt.Errorf("%s is no address; write https://HOST/PATH", key.Moved)
	} else if address.User != nil {
		return fmt.Errorf("%s is no plain address, and the room would see a password in it; write https://HOST/PATH, and send a password with a named secret's user", key.Moved)
	} else if moved != "" && key.Endpoint.Var != "" {
		p.env[key.Endpoint.Var] = moved
	}
	inside := p.passedValue(key.Endpoint.Var)
	chosen := agentKey{Way: key.Way, endpoint: cmp.Or(inside, moved, key.Endpoint.Default), account: strings.TrimSpace(os.Getenv(key.AccountVar))}
	if chosen.account == "" && key.Login.Account != "" {
		chosen.account = p.agent.Login(key.PresetKey).Field(key.Login.Account)
	}
	if chosen.account == "" && key.AccountVar != "" {
		return fmt.Errorf("%s needs the id of the account that %s belongs to; export %s", p.agent.Name, name, key.AccountVar)
	}
	p.keys = append(p.keys, chosen)

	wanted := p.settings.DefinedSecrets[name]
	earlier := slices.IndexFunc(p.wanted, func(s config.Secret) bool { return s.Name == name })
	switch {
	case from.Kind == "" && slices.Contains(p.settings.NamedSecrets(), name):
		return nil
	case from.Kind != "":
		wanted = config.Secret{From: from}
		if wanted.Grant, err = key.Grant(name, moved); err != nil {
			return fmt.Errorf("%s: %w", key.Moved, err)
		}
		// A project's file can set the variable in the room, so that cannot say where a key goes. Nor is it the vendor's then.
		if inside != "" && inside != cmp.Or(moved, key.Endpoint.Default) {
			wanted.Routes = nil
			p.remarks = append(p.remarks, fmt.Sprintf("%s is set only in the room, so %s goes only where --secret sends it; export %[1]s to send it there", key.Endpoint.Var, name))
		}
	}
	if earlier >= 0 && p.wanted[earlier].From != wanted.From { // values are kept by name
		return fmt.Errorf("two secrets are named %s; drop one, or rename the one in %s", name, config.Path(r.Home))
	}
	p.wanted = append(p.wanted, wanted)
	return nil
}

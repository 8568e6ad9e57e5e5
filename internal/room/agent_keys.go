package room

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// An agentKey is the way in which a run logs in to one of its agent's services.
type agentKey struct {
	policy.PresetKey
	endpoint, account string
}

// A keyFinder looks in one place. It gives the secret's name, or "" if the key is not there. One that gives no source
// has found a secret of the configuration, which says more than the preset can.
type keyFinder func(policy.PresetKey) (name string, from secret.Source, err error)

// chooseKeys takes a key for each service that the user has one for.
func (p *plan) chooseKeys(r *Room, o Options) error {
	var unusable []error
	for _, keys := range p.agent.Services() {
		if i := slices.IndexFunc(keys, func(key policy.PresetKey) bool { return key.Gateway && os.Getenv(key.Endpoint.Var) != "" }); i > 0 {
			keys = slices.Concat(keys[i:i+1], keys[:i], keys[i+1:])
		}
		key, name, from, err := firstKey(keys, p.keyFinders(r, o))
		if err != nil {
			unusable = append(unusable, err)
		} else if name != "" {
			if err := p.useKey(r, o, key, name, from); err != nil {
				return err
			}
		}
	}
	if len(p.keys) == 0 && len(unusable) == 0 && p.bringsItsOwn(o) {
		return errOwnKey
	} else if len(p.keys) == 0 {
		return cmp.Or(append(unusable, p.agent.NoKey())...)
	}
	for _, err := range unusable {
		p.remarks = append(p.remarks, err.Error())
	}
	return nil
}

var errOwnKey = errors.New("the run has its own way to a model")

// bringsItsOwn reports whether a run with none of the agent's keys has been given some other way to a model.
func (p *plan) bringsItsOwn(o Options) bool {
	return len(o.Secrets) > 0 || p.portFlags || slices.ContainsFunc(slices.Concat(p.agent.Services()...), func(key policy.PresetKey) bool {
		return slices.ContainsFunc(append(key.Names(), key.Endpoint.Var), func(name string) bool { return passedValue(o, name) != "" })
	})
}

// passedValue is what --env or a file gives a variable in the room.
func passedValue(o Options, name string) (value string) {
	for _, variable := range o.Env {
		if given, ok := strings.CutPrefix(variable, name+"="); ok {
			value = given
		} else if variable == name {
			value = os.Getenv(name)
		}
	}
	return strings.TrimSpace(value)
}

func firstKey(keys []policy.PresetKey, finders []keyFinder) (key policy.PresetKey, name string, from secret.Source, err error) {
	for _, find := range finders {
		for _, key = range keys {
			if name, from, err = find(key); name != "" || err != nil {
				return key, name, from, err
			}
		}
	}
	return key, "", from, nil
}

// keyFinders lists the places, the most deliberate first.
func (p *plan) keyFinders(r *Room, o Options) []keyFinder {
	configured := func(names ...string) keyFinder {
		return func(key policy.PresetKey) (string, secret.Source, error) {
			return firstOf(names, func(name string) bool { return slices.Contains(key.Names(), p.config.Secrets[name].Var) }), secret.Source{}, nil
		}
	}
	byVariable := func(kind secret.Kind, has func(name string) bool) keyFinder {
		return func(key policy.PresetKey) (string, secret.Source, error) {
			name := firstOf(key.Names(), has)
			return name, secret.Source{Kind: kind, Ref: name}, nil
		}
	}
	return []keyFinder{
		configured(o.Secrets...),
		byVariable(secret.Env, func(name string) bool { return strings.TrimSpace(os.Getenv(name)) != "" }),
		configured(p.agent.Name),
		byVariable(secret.Keyring, func(name string) bool {
			_, err := os.Lstat(r.store().Path(name))
			return err == nil
		}),
		p.hostLogin,
	}
}

func firstOf(names []string, fits func(string) bool) string {
	if i := slices.IndexFunc(names, fits); i >= 0 {
		return names[i]
	}
	return ""
}

func (p *plan) hostLogin(key policy.PresetKey) (string, secret.Source, error) {
	login := p.agent.Login(key)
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
	name := p.agent.Name + "-login"
	if key.Service != "" {
		name = p.agent.Name + "-" + key.Service + "-login"
	}
	return name, secret.Source{Kind: secret.File, Ref: login.Path, Login: login}, nil
}

func (p *plan) useKey(r *Room, o Options, key policy.PresetKey, name string, from secret.Source) (err error) {
	// A key for a company's gateway must not go to the vendor instead.
	moved := strings.TrimSpace(os.Getenv(key.Endpoint.Var))
	if address, _ := url.Parse(moved); address == nil {
		return fmt.Errorf("%s is no address; write https://HOST/PATH", key.Endpoint.Var)
	} else if address.User != nil {
		return fmt.Errorf("%s is no plain address, and the room would see a password in it; write https://HOST/PATH, and send a password with a named secret's user", key.Endpoint.Var)
	} else if moved != "" {
		p.env[key.Endpoint.Var] = moved
	}
	inside := passedValue(o, key.Endpoint.Var)
	chosen := agentKey{PresetKey: key, endpoint: cmp.Or(inside, moved, key.Endpoint.Default), account: strings.TrimSpace(os.Getenv(key.AccountVar))}
	if chosen.account == "" && key.Login.Account != "" {
		chosen.account = p.agent.Login(key).Field(key.Login.Account)
	}
	if chosen.account == "" && key.AccountVar != "" {
		return fmt.Errorf("%s needs the id of the account that %s belongs to; export %s", p.agent.Name, name, key.AccountVar)
	}
	p.keys = append(p.keys, chosen)

	wanted := p.config.Secrets[name]
	earlier := slices.IndexFunc(p.wanted, func(s config.Secret) bool { return s.Name == name })
	switch {
	case from.Kind == "" && slices.Contains(o.Secrets, name):
		return nil
	case from.Kind != "":
		wanted = config.Secret{From: from}
		if wanted.Grant, err = key.Grant(name, moved); err != nil {
			return fmt.Errorf("%s: %w", key.Endpoint.Var, err)
		}
		// A project's file can set the variable in the room, so that cannot say where a key goes. Nor is it the vendor's then.
		if inside != "" && inside != cmp.Or(moved, key.Endpoint.Default) {
			wanted.Routes = nil
			p.remarks = append(p.remarks, fmt.Sprintf("%s is set only in the room, so %s goes only where --secret sends it; export %[1]s to send it there", key.Endpoint.Var, name))
		}
	}
	if earlier >= 0 && p.wanted[earlier].From != wanted.From { // values are kept by name
		return fmt.Errorf("two secrets are named %s; drop one, or rename the one in %s", name, config.Path(r.home))
	}
	p.wanted = append(p.wanted, wanted)
	return nil
}

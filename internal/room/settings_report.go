package room

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/mode"
)

// Withheld lists the keys that the project's file would get if it were trusted.
func (c Configuration) Withheld() (keys []string) {
	for _, s := range c.Settings {
		if s.LeftOut == untrusted && !slices.Contains(keys, string(s.Key)) {
			keys = append(keys, string(s.Key))
		}
	}
	return keys
}

// remarks are what a run says of the settings that are left out: a few lines, however long the files are.
func (c Configuration) remarks(r *Room) (remarks []string) {
	if keys := c.Withheld(); len(keys) > 0 {
		state := "is not trusted"
		if c.Trust == Changed {
			state = "has changed since you trusted it"
		}
		remarks = append(remarks, fmt.Sprintf("%s %s, so it only denies and hides (left out: %s); to review it: %s", config.ProjectFile, state, text.List(keys), r.ProjectCommand("trust")))
	}
	said := map[string]bool{}
	for _, s := range c.Settings {
		if !s.remarkable || s.Origin == FromProject && said[s.LeftOut] {
			continue
		}
		what := fmt.Sprintf("%s %.80q", s.Key, s.Value)
		switch s.Key {
		case config.Allow:
			what = fmt.Sprintf("rule %.80q", s.Value)
		case config.Secrets:
			what = "table of secrets"
		}
		said[s.LeftOut] = s.Origin == FromProject
		remarks = append(remarks, fmt.Sprintf("the configuration's %s is left out: %s (%s:%d)", what, s.LeftOut, filepath.Base(s.File), s.Line))
	}
	return remarks
}

// Files names the user's file and the project's, whether or not they exist.
func (c Configuration) Files() (user, project string) { return c.user.Path, c.project.Path }

// Configuration gives all that a run of the room has without flags, by key, with the room's own rules and the defaults.
func (r *Room) Configuration() (Configuration, error) {
	if err := r.load(); err != nil && !errors.Is(err, state.ErrNoRoom) {
		return Configuration{}, err
	}
	c, err := r.configure(cmp.Or(r.record.Stack, policy.Daily), Options{})
	if err != nil {
		return c, err
	}
	rules, err := r.rules()
	add := func(origin Origin, key config.Key, values ...string) {
		for _, value := range values {
			c.Settings = append(c.Settings, Setting{Setting: config.Setting{Key: key, Value: value}, Origin: origin})
		}
	}
	add(FromRoom, config.Allow, rules.Allow...)
	add(FromRoom, config.Deny, rules.Deny...)
	const stack config.Key = "stack"
	if r.record.Format != 0 {
		add(FromRoom, stack, string(cmp.Or(r.record.Stack, policy.Daily)))
		add(FromRoom, config.Workspace, string(r.record.Workspace))
	}
	keys := append(config.Keys(), stack)
	defaults := map[config.Key]string{stack: string(policy.Daily), config.Workspace: string(mode.Default), config.Boundary: boundaryOf(r.record.Stack), config.Ask: "false", config.Clipboard: "false", config.CopyIgnored: "false",
		config.Nested: fmt.Sprint(Options{Boundary: boundaryOf(r.record.Stack)}.nests(r.Mode()))}
	for _, key := range keys {
		if !slices.ContainsFunc(c.Settings, func(s Setting) bool { return s.Key == key && s.LeftOut == "" }) {
			add(FromDefault, key, defaults[key])
		}
	}
	slices.SortStableFunc(c.Settings, func(a, b Setting) int { return slices.Index(keys, a.Key) - slices.Index(keys, b.Key) })
	return c, err
}

// LastingPolicy gives the rules that hold without flags, apart from the files' presets, which only a run expands.
func (r *Room) LastingPolicy() (policy.Policy, error) {
	c, err := r.Configuration()
	if err != nil {
		return policy.Policy{}, err
	}
	p := policy.Policy{Stack: r.record.Stack}
	for _, s := range c.Settings {
		if s.File == "" || s.LeftOut != "" {
			continue
		}
		if rule, err := policy.ParseRule(s.Value); err == nil && s.Key == config.Allow {
			p.Allow = append(p.Allow, rule)
		} else if err == nil && s.Key == config.Deny {
			p.Deny = append(p.Deny, rule)
		}
	}
	return r.policyWith(p)
}

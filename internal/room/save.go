package room

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/settings"
	"github.com/agent-room/room/internal/state"
)

// Saved says where rules were written.
type Saved struct {
	File  string
	Holds bool         // false if they wait for the file to be trusted
	Rules *state.Rules // the room's, if there is one yet
}

// SaveRules is AddRules that also writes the rules to the project's file or the user's, and needs no room. If either the
// room or the file would refuse them, neither changes.
func (r *Room) SaveRules(ctx context.Context, to settings.Origin, allow bool, texts []string) (Saved, error) {
	if _, err := policy.ParseRules(texts); err != nil {
		return Saved{}, err
	}
	place := r.SettingsPlace()
	edit := settings.RuleEdit{To: to, Allow: allow, Rules: texts}
	file, err := place.CheckEdit(edit)
	if err != nil {
		return Saved{}, err
	}
	saved := Saved{File: file}
	if err := r.load(); !errors.Is(err, state.ErrNoRoom) {
		rules, err := r.AddRules(ctx, allow, texts)
		if err != nil {
			return Saved{}, err
		}
		saved.Rules = &rules
	}
	// SaveEdit locks the file's folder. That has to come after the room's lock, since apply takes the two in this order.
	saved.Holds, err = place.SaveEdit(edit)
	switch {
	case err == nil:
		return saved, nil
	case saved.Rules != nil:
		return Saved{}, fmt.Errorf("%s has the rules, but saving them failed: %w; mend that, and run this again", r.Name, err)
	}
	return Saved{}, fmt.Errorf("saving the rules failed: %w; mend that, and run this again", err)
}

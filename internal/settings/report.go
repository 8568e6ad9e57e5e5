package settings

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
)

// StoredRules are the rules that room allow and room deny have stored with a room.
type StoredRules struct{ Allow, Deny []string }

// Describe returns all that a run of the room gets without flags, for room config. The values are sorted by key, and a key
// for which none holds has its default.
func Describe(in Input, stored StoredRules) (Sources, error) {
	stack := cmp.Or(in.Room.Stack, policy.Daily)
	files, err := readFiles(in, stack)
	if err != nil {
		return Sources{}, err
	}
	s := files.Sources
	if s.Values, err = decide(in, stack, s, nil); err != nil {
		return Sources{}, err
	}
	add := func(origin Origin, key string, texts ...string) {
		for _, text := range texts {
			s.Values = append(s.Values, Value{Key: key, Text: text, Origin: origin})
		}
	}
	add(FromRoom, KeyAllow, stored.Allow...)
	add(FromRoom, KeyDeny, stored.Deny...)
	if in.Room.Exists {
		add(FromRoom, keyStack, string(stack))
		add(FromRoom, keyWorkspace, string(in.Room.Mode))
	}
	keys := append(Keys(), keyStack)
	usual := defaults(in.Room, stack)
	for _, key := range keys {
		if len(s.holding(key)) == 0 {
			add(FromDefault, key, rowOfKey(key).field.show(&usual))
		}
	}
	place := func(v Value) int { return slices.IndexFunc(table, func(r row) bool { return r.key == v.Key }) }
	slices.SortStableFunc(s.Values, func(a, b Value) int { return place(a) - place(b) })
	return s, nil
}

// FileRules returns the files' rules that hold, apart from presets, which only a run expands.
func (s Sources) FileRules() (allow, deny []policy.Rule) {
	for _, v := range s.Values {
		if v.File != "" && v.holds() && !isPreset(v) {
			allow = append(allow, v.parsed.Allow...)
			deny = append(deny, v.parsed.Deny...)
		}
	}
	return allow, deny
}

// Denying returns the files' deny rules that hold and are the exact opposite of one of these allow rules.
func (s Sources) Denying(allowed []string) []Value {
	var values []Value
	for _, v := range s.holding(KeyDeny) {
		same := func(rule string) bool { return config.Canonical(rule) == config.Canonical(v.Text) }
		if v.File != "" && slices.ContainsFunc(allowed, same) {
			values = append(values, v)
		}
	}
	return values
}

// Having returns the values that have a rule among the allow rules, or else among the deny rules, whether or not they hold.
func (s Sources) Having(allow bool, rule string) []Value {
	return slices.DeleteFunc(slices.Clone(s.Values), func(v Value) bool {
		return v.Key != ruleKey(allow) || config.Canonical(v.Text) != config.Canonical(rule)
	})
}

func ruleKey(allow bool) string {
	if allow {
		return KeyAllow
	}
	return KeyDeny
}

// CheckRemoval fails unless a rule is among the room's own, or in the file that from names if it is not nil.
func (s Sources) CheckRemoval(from *Origin, allow bool, rule string) error {
	having := s.Having(allow, rule)
	switch {
	case slices.ContainsFunc(having, func(v Value) bool { return v.Origin == FromRoom || from != nil && v.Origin == *from }):
		return nil
	case len(having) == 0:
		return fmt.Errorf("there is no %s rule %s; room config lists the rules, and one from a flag ends with its run", ruleKey(allow), rule)
	case having[0].Origin == FromUser:
		return fmt.Errorf("%s comes from %s; to remove it there, use --save --user", rule, having[0].Location())
	}
	return fmt.Errorf("%s comes from %s; to remove it there, use --save", rule, having[0].Location())
}

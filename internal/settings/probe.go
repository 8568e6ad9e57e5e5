package settings

import (
	"slices"

	"github.com/agent-room/room/internal/workspace/mode"
)

// A Probe is what room verify needs in order to give a room of a scratch project the policy of a real one, without its secrets.
type Probe struct {
	Flags         Flags    // for that room; the user's file holds there as it does anywhere
	Allowed       []string // its allow rules, as they were written
	HostVariables []string // the names of the host's variables that it is passed
}

// ForProbe describes the run for room verify. Stored has the rules of room allow and room deny.
func (s Settings) ForProbe(stored StoredRules) Probe {
	return Probe{Flags: s.probeFlags(stored), Allowed: s.allowed(stored), HostVariables: s.hostVariables()}
}

// BoundaryFlags spells the boundary alone, for a probe of a copy that has no other setting.
func (s Settings) BoundaryFlags() Flags {
	var flags Flags
	for _, key := range []string{keyBoundary, "engine", "runtime", "vmm", keyImage, "namespace", "carrier_image", keyNested} {
		r := rowOfKey(key)
		if value := r.field.show(&s); value != "" {
			flags = append(flags, Flag{Name: r.flag, Value: value})
		}
	}
	return append(flags, Flag{Name: keyWorkspace, Value: string(mode.Default)})
}

// probeFlags spells out what the project's file and the room add to the user's file, followed by the run's own flags.
func (s Settings) probeFlags(stored StoredRules) Flags {
	flags := s.passedOn(FromProject)
	add := func(key string, values ...string) {
		for _, value := range values {
			flags = append(flags, Flag{Name: rowOfKey(key).flag, Value: value})
		}
	}
	if s.Image != "" {
		add(keyImage, s.Image)
	}
	add(keyStack, string(s.Stack))
	add(keyWorkspace, string(s.Mode))
	add(KeyAllow, stored.Allow...)
	add(KeyDeny, stored.Deny...)
	for _, m := range s.Mounts {
		access := "ro"
		if m.Writable {
			access = "rw"
		}
		add(keyMount, m.Source+":"+m.Target+":"+access)
	}
	return append(flags, s.passedOn(FromFlag)...)
}

// passedOn returns the values of one origin that the room of room verify gets as they were written.
func (s Settings) passedOn(origin Origin) Flags {
	var flags Flags
	for _, v := range s.Sources.Values {
		if v.Origin != origin || !v.holds() || v.row.notInProbe {
			continue
		}
		// A file's nested = true means wherever that is safe. As a flag it would insist.
		if v.row.field.shape() == Switch && v.Text != v.row.field.show(&s) {
			continue
		}
		flags = append(flags, Flag{Name: v.row.flag, Value: v.Text})
	}
	return flags
}

func (s Settings) allowed(stored StoredRules) []string {
	var rules []string
	for _, v := range s.Sources.holding(KeyAllow) {
		rules = append(rules, v.Text)
	}
	rules = slices.Concat(rules, stored.Allow)
	for _, port := range s.HostPorts {
		rules = append(rules, hostPortRule(port))
	}
	return rules
}

func (s Settings) hostVariables() []string {
	var names []string
	for _, v := range s.Sources.holding(keyEnv) {
		if isHostVariable(v) {
			names = append(names, v.Text)
		}
	}
	return names
}

package room

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/workspace"
)

// readConfig takes what the user's file says of every room. Rules above the stack's ceiling are left out, since the
// file is not written for one stack.
func (p *plan) readConfig(r *Room, _ Options) (err error) {
	if p.config, err = config.Load(r.home); err != nil {
		return err
	}
	for _, rule := range p.config.Allow {
		if reason := p.policy.Stack.Forbids(rule.Scheme, rule.Host); reason != "" {
			p.remarks = append(p.remarks, fmt.Sprintf("the configuration's rule %q is left out: %s", rule, reason))
		} else {
			p.policy.Allow = append(p.policy.Allow, rule)
		}
	}
	p.policy.Deny, p.policy.Networks = slices.Clone(p.config.Deny), p.config.Networks
	for _, pattern := range p.config.Hide {
		if pattern = strings.TrimSpace(pattern); strings.HasPrefix(pattern, "~/") {
			pattern = r.absolute(pattern)
		}
		if strings.HasPrefix(pattern, "/") && !workspace.Within(pattern, r.Project.Root) {
			if _, err := os.Stat("/" + strings.Split(pattern, "/")[1]); err == nil {
				continue // it is about another project
			}
		}
		globs, err := r.Project.HidePattern(pattern, r.Project.Root)
		if err != nil {
			return fmt.Errorf("%s: hide: %w", config.Path(r.home), err)
		}
		p.sync.Hide = append(p.sync.Hide, globs...)
	}
	return nil
}

// mountOf gives a mount that shows a path of the host, or something in it.
func (p *plan) mountOf(path string) (boundary.Mount, bool) {
	for _, m := range p.mounts {
		if workspace.Within(path, m.Source) || workspace.Within(m.Source, path) {
			return m, true
		}
	}
	return boundary.Mount{}, false
}

// checkReach refuses a run that could read stored secrets, or write the file that says where secrets go and which
// commands fetch them.
func (p *plan) checkReach(r *Room, mode workspace.Mode) error {
	file := config.Path(r.home)
	reaches := func(folder string) bool {
		return workspace.Within(realPath(file), folder) || firstLinkIn([]string{folder}, file, 0) != ""
	}
	if mode == workspace.Direct && reaches(r.Project.Root) {
		return fmt.Errorf("a direct room could rewrite room's own configuration, since %s is in the project; use --workspace copy", file)
	}
	for _, m := range p.mounts {
		if m.Writable && reaches(m.Source) {
			return fmt.Errorf("with --mount %s the room could rewrite room's own configuration in %s; mount a narrower folder, or drop :rw", m.Source, file)
		}
	}
	if m, ok := p.mountOf(realPath(r.store().Dir)); ok {
		stored, err := r.store().List()
		if err != nil || slices.ContainsFunc(stored, func(s secret.Stored) bool { return s.Place == secret.File }) {
			return fmt.Errorf("the mount of %s would show the secrets that are stored in %s; mount something narrower", m.Source, r.store().Dir)
		}
	}
	return nil
}

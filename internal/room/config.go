package room

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/workspace"
)

// A configPlan is what a run has from configuration files.
type configPlan struct {
	config config.Config
}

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
		globs, err := r.Project.HidePattern(pattern, r.Project.Root)
		if err != nil {
			return fmt.Errorf("%s: hide: %w", config.Path(r.home), err)
		}
		p.sync.Hide = append(p.sync.Hide, globs...)
	}
	for _, s := range p.config.Secrets { // a run that does not name a secret must not read its file either
		for _, source := range s.Sources() {
			if source.Kind != secret.File {
				continue
			}
			if name, ok := strings.CutPrefix(realPath(source.Ref), r.Project.Root+"/"); ok {
				p.sync.Hide = append(p.sync.Hide, workspace.Literal(name))
			}
		}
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

// checkReach refuses a run that could write the file that says where secrets go and which commands fetch them.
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
	return nil
}

// coverStore gives the mounts of an empty folder that keep stored secrets out of sight, also those that are stored later.
func (r *Room) coverStore(p *plan, empty string) (covers []boundary.Mount, err error) {
	store := realPath(r.store().Dir)
	for _, m := range p.mounts {
		if workspace.Within(m.Source, store) {
			return nil, fmt.Errorf("--mount %s would show stored secrets; drop it", m.Source)
		} else if rel, err := filepath.Rel(m.Source, store); err == nil && workspace.Within(store, m.Source) {
			covers = append(covers, boundary.Mount{Source: empty, Target: filepath.Join(m.Target, rel)})
		}
	}
	if len(covers) == 0 {
		return nil, nil
	}
	return covers, errors.Join(os.MkdirAll(store, 0o700), os.Mkdir(empty, 0o755))
}

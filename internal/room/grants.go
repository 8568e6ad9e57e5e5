package room

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// wantVariable adds a grant whose value is in the host's variable of its name.
func (p *plan) wantVariable(r *Room, grant policy.Grant) error {
	if err := p.settings.CheckSecretName(r.Home, grant.Name); err != nil {
		return err
	}
	p.wanted = append(p.wanted, config.Secret{Grant: grant, From: secret.Source{Kind: secret.Env, Ref: grant.Var}})
	return nil
}

// fetchSecrets comes last, since a source may ask the user something.
func (p *plan) fetchSecrets(ctx context.Context, r *Room) error {
	p.secrets, p.stored = map[string]secret.Credential{}, map[string]fs.FileInfo{}
	for _, s := range p.wanted {
		if err := p.checkSources(r, s); err != nil {
			return err
		}
	}
	for _, s := range p.wanted {
		p.policy.Grants = append(p.policy.Grants, s.Grant)
		if _, done := p.secrets[s.Name]; done {
			continue
		}
		for _, name := range storedNames(s) {
			p.stored[name], _ = os.Stat(r.Where().store().Path(name)) // the fetch reports a failure
		}
		credential, err := p.fetch(ctx, r, s)
		if err != nil && s.From.Ref != s.Name {
			err = fmt.Errorf("secret %s: %w", s.Name, err)
		}
		if err != nil {
			return err
		}
		if err := p.checkUnseen(s, credential); err != nil {
			return err
		}
		p.secrets[s.Name] = credential
		if s.Git != nil {
			p.configureGit(s.Git.Rewrites(r.Project.Remotes(ctx)))
		} else if s.User != "" { // as git sends a password
			p.configureGit(nil)
		}
	}
	return nil
}

// fetcher runs commands in the home folder, and finds none of them where the room can write.
func (p *plan) fetcher(r *Room) secret.Fetcher {
	path := hostpath.Without(func(dir string) bool { return p.changeable(r, dir) })
	return secret.Fetcher{Store: r.Where().store(), Dir: r.Home, Path: cmp.Or(path, "/usr/bin:/bin")}
}

func (p *plan) fetch(ctx context.Context, r *Room, s config.Secret) (c secret.Credential, err error) {
	from := p.fetcher(r)
	read := func(source secret.Source) (value secret.Value) {
		if err == nil && source.Kind != "" {
			err = p.checkCurrent(r)
		}
		if err == nil {
			value, err = from.Fetch(ctx, source)
		}
		return value
	}
	c = secret.Credential{Value: read(s.From), ClientSecret: read(s.ClientSecret), KeyID: read(s.KeyID), SessionToken: read(s.SessionToken), Login: s.From.Login}
	if err != nil {
		return c, err
	}
	if s.AWS != nil && s.KeyID.Kind == "" {
		var ok bool
		if c, ok = secret.ParseAWS(c.Value); !ok {
			return c, fmt.Errorf("%s is not the JSON that aws configure export-credentials prints; if it is the secret key alone, add aws.key_id", s.From)
		}
	}
	if err := cmp.Or(c.Value.CheckLine(), c.KeyID.CheckLine(), c.SessionToken.CheckLine()); err != nil {
		if s.From.Kind == secret.Command {
			err = fmt.Errorf("%w, as with | head -n 1", err)
		}
		return c, fmt.Errorf("%s: %w", s.From, err)
	}
	if s.OAuth != nil {
		c.Tokens, err = from.Store.Tokens(c.Value)
	}
	return c, err
}

// variables lists those in which the room gets a placeholder for a grant.
func variables(g policy.Grant) []string {
	names := []string{g.Var}
	if g.OAuth != nil {
		names = append(names, g.OAuth.RefreshVar)
	}
	if g.AWS != nil {
		names = append(names, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// placeholders gives what stands for a grant's access token and refresh token.
func (r *Room) placeholders(g policy.Grant) (access, refresh string) {
	return secret.Placeholder(r.record.Seed, cmp.Or(g.Var, g.Name)), secret.Placeholder(r.record.Seed, cmp.Or(g.OAuth.RefreshVar, g.Name+" refresh"))
}

// checkSources refuses a run that would show the room where a value is kept, or let it change how one is fetched.
func (p *plan) checkSources(r *Room, s config.Secret) error {
	for _, source := range s.Sources() {
		switch source.Kind {
		case secret.Command:
			for _, file := range p.fetcher(r).Files(source) {
				if p.changeable(r, file) {
					return fmt.Errorf("the command of the secret %s uses %s, which the room can change and the host would then run; move it outside the project and any writable mount", s.Name, file)
				}
			}
		case secret.File:
			file := hostpath.Real(source.Ref)
			if p.changeable(r, source.Ref) || inSystem(file) {
				return fmt.Errorf("the secret %s is read from %s, where a room can see it; move it to your home folder, outside the project", s.Name, source.Ref)
			}
			if m, ok := p.mountOf(file); ok {
				return fmt.Errorf("the mount of %s would show %s, which holds the secret %s; mount something narrower", m.Source, file, s.Name)
			}
		}
	}
	return p.checkNames(s)
}

// checkNames refuses an --env for a variable that holds a secret outside or its placeholder inside.
func (p *plan) checkNames(s config.Secret) error {
	names := variables(s.Grant)
	for _, source := range s.Sources() {
		if source.Kind == secret.Env {
			names = append(names, source.Ref)
		}
	}
	for _, name := range names {
		if _, passed := p.env[name]; passed {
			return fmt.Errorf("%s is a secret, so the room gets a placeholder for it; drop --env %[1]s", name)
		}
	}
	return nil
}

// checkUnseen refuses a run that would carry a real value in by another way.
func (p *plan) checkUnseen(s config.Secret, c secret.Credential) error {
	variable := cmp.Or(s.Var, "VAR")
	for _, value := range c.Values() {
		if slices.ContainsFunc(p.argv, value.In) {
			return fmt.Errorf("the command holds the real value of %s; put '$%s' in single quotes, so that it expands inside the room", s.Name, variable)
		}
		for name, passed := range p.env {
			if value.In(passed) {
				return fmt.Errorf("--env %s holds the real value of the secret %s; drop it, since the gate adds that by itself", name, s.Name)
			}
		}
	}
	return nil
}

// configureGit adds to any settings that --env has given the room's git.
func (p *plan) configureGit(rewrites map[string]string) {
	n, _ := strconv.Atoi(p.env["GIT_CONFIG_COUNT"])
	set := func(key, value string) {
		p.env[fmt.Sprint("GIT_CONFIG_KEY_", n)], p.env[fmt.Sprint("GIT_CONFIG_VALUE_", n)] = key, value
		n++
	}
	for _, from := range slices.Sorted(maps.Keys(rewrites)) {
		set("url."+rewrites[from]+".insteadOf", from)
	}
	set("pack.useBitmaps", "false") // or a pushed commit can be a delta of one that the gate does not have
	// Over HTTP/2, some versions of curl ask git for more after the end of a push that has had to wait, and both then wait for ever.
	set("http.version", "HTTP/1.1")
	p.env["GIT_CONFIG_COUNT"] = strconv.Itoa(n)
}

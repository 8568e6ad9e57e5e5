package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Git is a grant's access over HTTPS to one repository, or for fetching to all of an organisation's.
type Git struct {
	User    string   // goes with the secret as its password
	Push    []string // refs that may be created and fast-forwarded
	Force   []string // refs that may also be rewritten
	Options []string // push options, which can make a forge merge or deploy
	Remotes []string // more addresses that mean the repository

	repo            Rule   // its path has no .git
	below           string // "/*" or "/**" if repo is an organisation
	fetches, pushes []Rule
}

// NewGit checks the patterns in g and binds it to a repository, named by its HTTPS or SSH address. An address that ends
// in /* is an organisation's, and one that ends in /** takes in its subgroups.
func NewGit(repo string, g Git) (*Git, error) {
	address := strings.TrimSpace(repo)
	if host, path, ok := splitSSH(address); ok {
		address = host + "/" + path
	}
	address = strings.TrimSuffix(strings.TrimRight(address, "/"), ".git")
	for _, wildcard := range []string{"/*", "/**"} {
		if strings.HasSuffix(address, wildcard) {
			g.below = wildcard
		}
	}
	var err error
	if g.repo, err = parsePlace(strings.TrimSuffix(address, g.below)); err != nil {
		return nil, fmt.Errorf("%w, or HOST/ORGANISATION/* for all of its repositories", err)
	}
	g.User = cmp.Or(g.User, "x-access-token")
	if g.below != "" {
		return &g, g.bindOrganisation()
	}
	for _, suffix := range []string{".git", ""} {
		base := g.repo.String() + suffix
		rules, err := ParseRules([]string{"GET " + base + "/info/refs", "POST " + base + "/git-upload-pack", "POST " + base + "/git-receive-pack"})
		if err != nil {
			return nil, err
		}
		g.fetches, g.pushes = append(g.fetches, rules[:2]...), append(g.pushes, rules[2])
	}
	for _, pattern := range slices.Concat(g.Push, g.Force) {
		if err := checkRefPattern(pattern); err != nil {
			return nil, fmt.Errorf("bad ref pattern %q: %w", pattern, err)
		}
	}
	return &g, nil
}

func (g *Git) bindOrganisation() (err error) {
	if g.Pushes() {
		return fmt.Errorf("%s can only be fetched from; give each repository that takes pushes a secret of its own", g)
	}
	repos := g.repo.String() + strings.Replace(g.below, "/**", "/*/**", 1)
	g.fetches, err = ParseRules([]string{"GET " + g.repo.String() + "/**", "GET " + repos + "/info/refs", "POST " + repos + "/git-upload-pack"})
	if err == nil {
		g.fetches[0].only = goGetLookups
	}
	return err
}

// String gives the address of the repository, or the pattern of the organisation's.
func (g *Git) String() string { return g.repo.String() + g.below }

// isAbove reports whether q is Go's question about a path that the organisation is below. Go asks about every prefix
// of a package's name, and needs no secret for those.
func (g *Git) isAbove(q Request) bool {
	if g.below == "" || !q.GoGet || q.Method != http.MethodGet || !g.repo.opens(q.Target) {
		return false
	}
	own, asked := g.repo.pattern.strict, q.Path.strict
	return slices.Equal(asked, []string{""}) || len(asked) < len(own) && slices.Equal(asked, own[:len(asked)])
}

func checkRefPattern(pattern string) error {
	segments := strings.Split(pattern, "/")
	switch {
	case segments[0] != "refs" || len(segments) < 2:
		return fmt.Errorf("it must start with refs/; for branches write %q", "refs/heads/"+pattern)
	case slices.Contains(segments, "") || strings.ContainsAny(pattern, " \t?[\\:^~\x00"):
		return errors.New("no ref has such a name; write one like refs/heads/agent/**")
	case slices.ContainsFunc(segments, func(s string) bool { return s != "**" && strings.Contains(s, "**") }):
		return errors.New("** must be a whole segment; write one like refs/heads/agent/**")
	}
	return nil
}

// splitSSH reads ssh://[USER@]HOST[:PORT]/PATH and USER@HOST:PATH, or that without a user where it is no HOST:PORT/PATH.
func splitSSH(address string) (host, path string, ok bool) {
	if rest, isURL := strings.CutPrefix(strings.TrimPrefix(address, "git+"), "ssh://"); isURL {
		host, path, ok = strings.Cut(rest, "/")
		host, _, _ = strings.Cut(host, ":")
	} else {
		host, path, ok = strings.Cut(address, ":")
		first, _, _ := strings.Cut(path, "/")
		isPort := first != "" && strings.Trim(first, "0123456789") == "" && !strings.Contains(host, "@")
		ok = ok && !isPort && !strings.ContainsAny(host, "/[") && !strings.HasPrefix(path, "//") && !strings.Contains(first, "@")
	}
	return host[strings.LastIndexByte(host, '@')+1:], strings.TrimPrefix(path, "/"), ok
}

// Rewrites maps each SSH address of the repository to the HTTPS address that stands for it. It covers the usual
// spellings, and those among the project's remotes.
func (g *Git) Rewrites(remotes []string) map[string]string {
	if g.below != "" {
		return g.organisationRewrites(remotes)
	}
	host, path, url := string(g.repo.Host), g.repo.path[1:], g.repo.URL()
	rewrites := map[string]string{}
	// Git replaces a prefix, so a name without .git covers the one with it.
	add := func(address string) {
		rewrites[strings.TrimSuffix(strings.TrimRight(address, "/"), ".git")] = url
	}
	add("git@" + host + ":" + path)
	add("ssh://git@" + host + "/" + path)
	for _, remote := range g.Remotes {
		add(remote)
	}
	for _, remote := range remotes {
		if h, p, ok := splitSSH(remote); ok && strings.EqualFold(h, host) && strings.EqualFold(strings.TrimSuffix(strings.TrimRight(p, "/"), ".git"), path) {
			add(remote)
		}
	}
	return rewrites
}

func (g *Git) organisationRewrites(remotes []string) map[string]string {
	rewrites := g.repo.Rewrites(remotes)
	for _, remote := range g.Remotes {
		rewrites[strings.TrimRight(remote, "/*")+"/"] = g.repo.URL() + "/"
	}
	return rewrites
}

// Rewrites maps the start of the SSH addresses of all repositories below a rule's host and path to the start of their HTTPS
// addresses. It covers the usual spellings, and those among the project's remotes.
func (r Rule) Rewrites(remotes []string) map[string]string {
	host, folder, url := string(r.Host), strings.TrimPrefix(r.path+"/", "/"), r.URL()+"/"
	rewrites := map[string]string{"git@" + host + ":" + folder: url, "ssh://git@" + host + "/" + folder: url}
	for _, remote := range remotes {
		if h, path, ok := splitSSH(remote); ok && strings.EqualFold(h, host) && strings.HasPrefix(path, folder) {
			rewrites[strings.TrimSuffix(remote, path)+folder] = url
		}
	}
	return rewrites
}

// Pushes reports whether any ref may be pushed.
func (g *Git) Pushes() bool { return len(g.Push)+len(g.Force) > 0 }

// MayPush reports whether a ref may be created and fast-forwarded.
func (g *Git) MayPush(ref string) bool { return matchesRef(g.Push, ref) || g.MayForce(ref) }

// MayForce reports whether a ref may be rewritten.
func (g *Git) MayForce(ref string) bool { return matchesRef(g.Force, ref) }

// MayPass reports whether a push may carry an option.
func (g *Git) MayPass(option string) bool {
	return slices.ContainsFunc(g.Options, func(pattern string) bool { return matchSegment(strings.ReplaceAll(pattern, "*", star), option) })
}

func matchesRef(patterns []string, ref string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if below, ok := strings.CutSuffix(pattern, "/**"); ok { // main/** is not main
			pattern = below + "/*/**"
		}
		return matchSegments(strings.Split(strings.ReplaceAll(pattern, "*", star), "/"), strings.Split(ref, "/"))
	})
}

var anyPush, _ = parsePattern("/**/git-receive-pack*/**")

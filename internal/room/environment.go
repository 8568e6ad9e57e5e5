package room

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary/all"
	"github.com/agent-room/room/internal/gate"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

var (
	// The host's variables that a room inherits.
	inheritedVars = []string{
		"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR",
		"LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME", "TZ", "CI",
	}
	// Several clients replace their roots with the file rather than add to them, so it holds both.
	bundleVars = []string{
		"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
		"PIP_CERT", "CARGO_HTTP_CAINFO", "DENO_CERT", "AWS_CA_BUNDLE", "npm_config_cafile", "NIX_SSL_CERT_FILE",
	}
)

// environment is all that the command's environment holds.
func (r *Room) environment(p *plan) []string {
	env := map[string]string{
		"HOME": r.Home, "PWD": r.Dir, "USER": p.userName(), "LOGNAME": p.userName(), "SHELL": p.shell(), "ROOM": r.Name,
	}
	for name, value := range p.imageEnv {
		if _, ours := env[name]; !ours {
			env[name] = value
		}
	}
	maps.Copy(env, p.tools.Env)
	env["PATH"] = p.path()
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if slices.Contains(inheritedVars, name) {
			env[name] = value
		}
	}
	for _, name := range bundleVars {
		env[name] = bundleInRoom
	}
	setProxy(env, "http://"+gate.Proxy.String(), "localhost,127.0.0.1,::1,0.0.0.0,"+hostname)
	env["ROOM_SOCKS"] = gate.Proxy.String()              // ALL_PROXY would break the clients that cannot speak it
	if uid, _ := p.ids(); uid == 0 && !p.traits().Root { // tar takes root to be able to give files away
		env["TAR_OPTIONS"] = "--no-same-owner"
	}
	if p.traits().InPlace {
		p.moveIn(r, env)
	}
	for _, grant := range p.policy.Grants {
		for _, name := range variables(grant) {
			env[name] = secret.Placeholder(r.record.Seed, name)
		}
		if grant.AWS != nil && grant.AWS.Region != "" {
			env["AWS_REGION"], env["AWS_DEFAULT_REGION"] = grant.AWS.Region, grant.AWS.Region
		}
	}
	if maps.Copy(env, p.env); p.boundary.Image != "" {
		env[pathVar] = env["PATH"]
	}
	return listOf(env)
}

func setProxy(env map[string]string, proxy, direct string) {
	for name, value := range map[string]string{"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": direct} {
		env[name], env[strings.ToLower(name)] = value, value
	}
}

func listOf(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

func (p *plan) ids() (uid, gid int) { return all.UserIDs(p.boundary.Boundary) }

func (p *plan) userName() string {
	name := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
	switch uid, _ := p.ids(); {
	case uid == 0 || p.traits().Root:
		return "root"
	case name == "root" || !policy.ValidVar(strings.NewReplacer("-", "_", ".", "_").Replace(name)):
		return "user"
	}
	return name
}

// shell is the user's own if a room can see it.
func shell() string {
	for _, file := range []string{os.Getenv("SHELL"), "/bin/bash"} {
		if _, err := os.Stat(file); err == nil && inSystem(file) && inSystem(hostpath.Real(file)) {
			return file
		}
	}
	return "/bin/sh"
}

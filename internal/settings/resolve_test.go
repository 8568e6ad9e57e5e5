//go:build linux && !asmac

package settings

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/workspace/mode"
)

// A decision is one scene, with what its run gets and what is left out.
type decision struct {
	name string
	scene
	get     func(Settings) any
	want    string
	leftOut string
}

func checkDecisions(t *testing.T, decisions []decision) {
	for _, d := range decisions {
		t.Run(d.name, func(t *testing.T) {
			in := d.input(t)
			s, err := Resolve(in)
			must(t, err)
			if got := brief(in, d.get(s)); got != d.want {
				t.Errorf("got %s, want %s", got, d.want)
			}
			if got := brief(in, leftOut(s.Sources)); got != d.leftOut {
				t.Errorf("left out %q, want %q", got, d.leftOut)
			}
		})
	}
}

func pids(s Settings) any      { return s.Limits.Pids }
func env(s Settings) any       { return s.Env }
func rules(s Settings) any     { return fmt.Sprint(s.Allow, s.Deny) }
func ask(s Settings) any       { return s.Ask }
func nested(s Settings) any    { return s.Nested }
func published(s Settings) any { return s.Publish }
func workspace(s Settings) any { return s.Mode }
func hidden(s Settings) any    { return s.Hide.Patterns() }
func selection(s Settings) any {
	return strings.Fields(fmt.Sprintln(s.Boundary, s.Image, s.Engine, s.Runtime))
}

func mounts(s Settings) any {
	var all []string
	for _, m := range s.Mounts {
		all = append(all, fmt.Sprint(m.Source, ":", m.Target, ":", m.Writable))
	}
	return all
}

func TestPrecedence(t *testing.T) {
	checkDecisions(t, []decision{
		{"the user's file beats the default", scene{user: "pids = 100"}, pids, "100", ""},
		{"a trusted project beats the user", scene{user: "pids = 100", project: "pids = 200", trusted: true}, pids, "200", "pids=100: room.toml:1 takes its place"},
		{"an untrusted project does not", scene{user: "pids = 100", project: "pids = 200"}, pids, "100", "pids=200: the file is not trusted"},
		{"a flag beats both", scene{user: "pids = 100", project: "pids = 200", trusted: true, flags: "--pids=300"}, pids, "300", "pids=100: room.toml:1 takes its place"},
		{"a flag turns a file's switch off", scene{user: "ask = true", flags: "--ask=false"}, ask, "false", ""},
		{"a project turns the user's switch off", scene{user: "ask = true", project: "ask = false", trusted: true}, ask, "false", "ask=true: room.toml:1 takes its place"},
		{
			"rules add up, the user's first",
			scene{user: "allow = ['a.com']\ndeny = ['x.com']", project: "allow = ['b.com']\nhost_ports = [5432]", trusted: true, flags: "--allow=c.com --deny=y.com"},
			rules, "[a.com b.com c.com tcp://localhost:5432] [x.com y.com]", "",
		},
		{"a repeated item holds once", scene{user: "deny = ['x.com']", project: "deny = ['x.com']"}, rules, "[] [x.com]", "deny=x.com: room.toml:1 takes its place"},
		{
			"each variable goes to its strongest source",
			scene{user: "env = ['A=user', 'B=user', 'C=user']", project: "env = ['B=project']", trusted: true, flags: "--env=C=flag"},
			env, "map[A:user B:project C:flag]", "env=B=user: room.toml:1 takes its place; env=C=user: a flag takes its place",
		},
		{"a file's variable is skipped if the host lacks it", scene{user: "env = ['SET', 'UNSET']"}, env, "map[SET:host]", "env=UNSET: the variable is not set"},
		{"what is skipped takes no place", scene{user: "env = ['UNSET=user', 'UNSET']"}, env, "map[UNSET:user]", "env=UNSET: the variable is not set"},
		{
			"each mount point goes to its strongest source",
			scene{user: "mount = ['~/data:/data']", flags: "--mount=../near:/data:rw"},
			mounts, "[$T/near:/data:true]", "mount=~/data:/data: a flag takes its place",
		},
		{
			"a file's paths start at the top, and a flag's where it is typed",
			scene{project: "mount = ['../near:lib']", trusted: true, dir: "web", flags: "--mount=../../near:lib"},
			mounts, "[$T/near:$T/p/lib:false $T/near:$T/p/web/lib:false]", "",
		},
		{"a flag's glob is taken from both", scene{project: "hide = ['a/*', '*.key']", dir: "web", flags: "--hide=b/*"}, hidden, "[a/* **/*.key web/b/* b/*]", ""},
		{"a secret's file in the project is hidden", scene{user: "[secrets.s]\nfrom = 'file:$T/p/k*y'\nroutes = ['a.com']"}, hidden, `[k\*y]`, ""},
		{
			"each of the host's ports goes to its strongest source",
			scene{user: "publish = ['8080:80', '0:81']", flags: "--publish=8080:90 --publish=0:82 --publish=8080:90"},
			published, "[{0 81} {8080 90} {0 82}]", "publish=8080:80: a flag takes its place",
		},
		{"a mistake in what is left out stops nothing", scene{project: "mount = ['absent']"}, mounts, "[]", "mount=absent: the file is not trusted"},
		{"verify's room has none of the user's mounts", scene{user: "mount = ['~/data']", probe: true}, mounts, "[]", "mount=~/data: " + notForProbe},
	})
}

func TestWorkspaceAndNesting(t *testing.T) {
	safe := fmt.Sprint(os.Geteuid() != 0)
	overlay := Room{Exists: true, Mode: mode.Overlay}
	checkDecisions(t, []decision{
		{"a new room is a copy", scene{}, workspace, "copy", ""},
		{"a room keeps its mode", scene{user: "workspace = 'direct'", room: overlay}, workspace, "overlay", "workspace=direct: it is only for new rooms"},
		{"--from needs a copy", scene{user: "workspace = 'overlay'", flags: "--from=HEAD"}, workspace, "copy", "workspace=overlay: a flag needs a copy"},
		{"--nested rules out direct", scene{user: "workspace = 'direct'", flags: "--nested"}, workspace, "copy", "workspace=direct: a flag needs a copy"},
		{"--nested leaves overlay", scene{user: "workspace = 'overlay'", flags: "--nested"}, workspace, "overlay", ""},
		{"nesting is on where it is safe", scene{}, nested, safe, ""},
		{"a direct room does not nest", scene{flags: "--workspace=direct"}, nested, "false", ""},
		{"a file's true does not insist", scene{user: "nested = true", flags: "--workspace=direct"}, nested, "false", ""},
		{"a file's false holds", scene{user: "nested = false"}, nested, "false", ""},
		{"a flag beats a file's false", scene{user: "nested = false", flags: "--nested"}, nested, "true", ""},
		{"root in a machine always nests", scene{user: "nested = false", flags: "--boundary=vm"}, nested, "true", "nested=false: nothing holds root in the vm boundary to it"},
	})
}

func TestWhatABoundaryDoesNotTakeIsLeftOut(t *testing.T) {
	const container = "boundary = 'container'\nimage = 'node'\nengine = 'docker'"
	checkDecisions(t, []decision{
		{"the files' own boundary", scene{user: container}, selection, "[container node docker]", ""},
		{"one that takes the image", scene{user: container, flags: "--boundary=gvisor"}, selection, "[gvisor node]", "engine=docker: only the container boundary takes one"},
		{"one that takes none", scene{user: "image = 'node'"}, selection, "[process]", "image=node: only the container, gvisor and kubernetes boundaries take one"},
		{
			"a pod's runtime class", scene{user: "boundary = 'kubernetes'\nruntime = 'kata'", flags: "--boundary=container"},
			selection, "[container]", "runtime=kata: it is for the kubernetes boundary",
		},
	})
}

func TestCeilings(t *testing.T) {
	const commandLine = ": " + notForStranger
	stranger := Room{Stack: policy.Stranger}
	secret := Room{Stack: policy.Secret}
	boundary := func(s Settings) any { return s.Boundary }
	checkDecisions(t, []decision{
		{
			"a stranger gets nothing that widens",
			scene{user: "allow = ['a.com']\ndeny = ['x.com']\nenv = ['A=1']\nmount = ['~/data']\npublish = [80]\nhost_ports = [81]\nclipboard = true", room: stranger},
			rules, "[] [x.com]",
			"allow=a.com" + commandLine + "; env=A=1" + commandLine + "; mount=~/data" + commandLine + "; publish=80" + commandLine + "; host_ports=81" + commandLine + "; clipboard=true" + commandLine,
		},
		{"a stranger keeps limits", scene{user: "pids = 100", room: stranger}, pids, "100", ""},
		{"a stranger gets what is typed", scene{flags: "--stack=stranger --allow=a.com"}, rules, "[a.com] []", ""},
		{"a stranger's own file is not read", scene{project: "not TOML", trusted: true, room: stranger}, rules, "[] []", ""},
		{"a stranger is in a machine", scene{user: "boundary = 'gvisor'", room: stranger}, boundary, "microvm", "boundary=gvisor: the stranger stack needs a virtual machine"},
		{"a stranger can have another machine", scene{user: "boundary = 'vm'", room: stranger}, boundary, "vm", ""},
		{"a stranger is never direct", scene{user: "workspace = 'direct'", flags: "--stack=stranger"}, workspace, "copy", "workspace=direct: the stranger stack has no direct workspace"},
		{
			"the secret stack has nothing that the gate cannot see",
			scene{user: "allow = ['a.com', 'tcp://b.com:22']\nhost_ports = [81]", room: secret},
			rules, "[a.com] []", "allow=tcp://b.com:22: the secret stack has no raw TCP; host_ports=81: the secret stack has no ports to or from the host",
		},
	})
}

func TestRefusals(t *testing.T) {
	const defined = "[secrets.KEY]\nroutes = ['a.com']"
	for _, c := range []struct {
		scene
		want string
	}{
		{scene{flags: "--stack=secret", room: Room{Stack: policy.Daily}}, "main was made with --stack daily, which is fixed; use another room with -n NAME, or remove this one with room rm"},
		{scene{flags: "--workspace=direct", room: Room{Mode: mode.Copy}}, "main was made with --workspace copy, which is fixed"},
		{scene{flags: "--from=HEAD", room: Room{Mode: mode.Overlay}}, "--from needs a copy"},
		{scene{flags: "--nested", room: Room{Mode: mode.Direct}}, "a direct room cannot have --nested"},
		{scene{flags: "--stack=stranger --boundary=gvisor"}, "the gvisor boundary runs on this one's kernel"},
		{scene{flags: "--stack=stranger --boundary=kubernetes"}, "which a pod cannot be shown to be"},
		{scene{flags: "--stack=stranger --boundary=none"}, `there is no boundary "none"`},
		{scene{flags: "--stack=stranger --workspace=direct"}, "has no direct workspace"},
		{scene{flags: "--stack=stranger --image=devcontainer"}, "takes no configuration from the project"},
		{scene{flags: "--stack=stranger --memory=lots --mount=absent:rw"}, "has no writable mount"},
		{scene{flags: "--stack=secret --publish=80"}, "the secret stack has no ports"},
		{scene{flags: "--made-up=red"}, "there is no flag --made-up"},
		{scene{flags: "--memory="}, "--memory is empty; give a limit"},
		{scene{flags: "--memory=1M"}, `bad --memory "1M"`},
		{scene{flags: "--cpus=NaN"}, `bad --cpus "NaN"`},
		{scene{flags: "--timeout=0"}, `bad --timeout "0"`},
		{scene{flags: "--env=UNSET"}, "--env UNSET: the variable is not set"},
		{scene{flags: "--hide=../x"}, `bad --hide "../x"`},
		{scene{flags: "--mount=$T/state:rw"}, "could then rewrite its own rules"},
		{scene{flags: "--mount=../near:/proc/1"}, "the room needs /proc/1 for itself"},
		{scene{flags: "--publish=80 --publish=80:81"}, "gives the host's port 80 twice"},
		{scene{user: "host_ports = [80]", flags: "--publish=8080:80"}, "port 80 leads to the host"},
		{scene{user: defined, flags: "--secret=KEI"}, "such as KEY"},
		{scene{user: defined, flags: "--secret=KEY@b.com --secret=KEY"}, "two secrets are named KEY"},
		{scene{user: "\nmemory = 'lots'", flags: "--memory=1G"}, `config.toml: line 2: memory: bad --memory "lots"`},
		{scene{user: "mount = ['../near']"}, "config.toml: line 1: mount: this file is for every project"},
		{scene{user: "image = 'devcontainer'"}, "config.toml: line 1: image: that would let"},
		{scene{project: "hide = [" + strings.Repeat("'{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}', ", 8) + "]"}, "hide has over 1000 globs"},
	} {
		in := c.input(t)
		if _, err := Resolve(in); !strings.Contains(brief(in, err), c.want) {
			t.Errorf("%+v: got %v, want %s", c.scene, err, c.want)
		}
	}
}

// An untrusted file's mistake stops the run too, since the file may have meant to deny something.
func TestAMalformedValueStopsTheRunAndIsNotQuoted(t *testing.T) {
	for content, want := range map[string]string{
		"allow = ['a.com/../b']":        "allow: bad rule",
		"deny = [\n'a.com',\n'a b']":    "line 3: deny: bad rule",
		"memory = ''":                   "line 1: memory: it is empty",
		"workspace = 'mine'":            "use copy, overlay or direct",
		"env = ['A B=made-up']":         "line 1: env: ",
		"hide = ['/lib/key']":           "write a glob from a project's top",
		"private_networks = ['office']": "is no network",
	} {
		for _, sc := range []scene{{user: content}, {project: content}} {
			if _, err := Resolve(sc.input(t)); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "made-up") {
				t.Errorf("%+v: got %v", sc, err)
			}
		}
	}
}

func TestAnAddressIsANetworkOfItsOwn(t *testing.T) {
	s, err := Resolve(scene{user: "private_networks = ['10.1.2.3/8', '10.0.0.9', 'fd00::1']"}.input(t))
	if got := fmt.Sprint(s.PrivateNetworks); err != nil || got != "[10.0.0.0/8 10.0.0.9/32 fd00::1/128]" {
		t.Errorf("got %s, %v", got, err)
	}
}

//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// systemPath has Go and the system's tools, and none of the version managers of whoever runs the tests.
func systemPath(t *testing.T) string {
	program, err := exec.LookPath("go")
	if err != nil {
		lab.Missing(t, "go is not on PATH")
	}
	return filepath.Dir(program) + ":/usr/local/bin:/usr/bin:/bin"
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func wantNotIn(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Fatalf("want no %q in:\n%s", part, text)
	}
}

const withPassword = "https://me:made-up-password@" + mirrorHost

// N1 and N2: each real tool builds from the user's mirror with no flag, and then again from the room's own cache.
func TestEcosystemsBuildFromTheUsersMirror(t *testing.T) {
	for name, c := range map[string]struct {
		need       string
		files      map[string]string // from the project
		env        string
		cold, warm string
		cache      string // in the home folder
		request    string
	}{
		"go": {
			files: map[string]string{
				"../.config/go/env": "GOPROXY=" + withPassword + "/go,direct\nGOSUMDB=off\n",
				"go.mod":            "module app\ngo 1.21\n",
				"main.go":           "package main\nimport `example.com/greet`\nfunc main() { println(greet.Word) }\n",
			},
			cold: "go mod tidy; go build; ./app 2>&1", warm: "go build -x 2>&1 | grep /compile && exit 1; ./app 2>&1", cache: "go/pkg/mod",
			request: "/go/example.com/greet/@v/v1.0.0.zip",
		},
		"npm": {
			need: "npm",
			files: map[string]string{
				"../.npmrc":    "registry=" + withPassword + "/npm/\n//" + mirrorHost + "/npm/:_authToken=made-up-token\n",
				"package.json": `{"dependencies": {"@scope/greet": "1.0.0"}}`,
			},
			cold: `npm install; node -p 'require("@scope/greet")'`, warm: `npm ci; node -p 'require("@scope/greet")'`, cache: ".npm",
			request: "/npm/@scope%2fgreet",
		},
		"pypi": {
			need:  "pip3",
			files: map[string]string{"../.config/pip/pip.conf": "[global]\nindex-url = " + withPassword + "/python/simple\n"},
			cold:  "python3 -m venv --without-pip ~/env; pip3 --python ~/env/bin/python install greet; ~/env/bin/python -c 'import greet; print(greet.WORD)'",
			warm:  "pip3 --python ~/env/bin/python install greet; ~/env/bin/python -c 'import greet; print(greet.WORD)'", cache: "env",
			request: "/python/packages/greet-1.0-py3-none-any.whl",
		},
		"cargo": {
			need: "cargo",
			files: map[string]string{
				"../.cargo/config.toml": "[source.crates-io]\nreplace-with = 'ours'\n[registries.ours]\nindex = 'sparse+https://" + mirrorHost + "/cargo/index/'\ntoken = 'made-up-token'\n",
				"Cargo.toml":            "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\ngreet = '1'\n",
				"src/main.rs":           `fn main() { println!("{}", greet::WORD) }`,
			},
			cold: "cargo run", warm: "cargo build 2>&1 | grep Compiling && exit 1; target/debug/app", cache: ".cargo/registry",
			request: "/cargo/crates/greet/1.0.0/download",
		},
		"maven": {
			need: "mvn",
			files: map[string]string{
				"../.m2/settings.xml": `<settings><servers><server><id>ours</id><password>made-up-password</password></server></servers>
					<mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>https://` + mirrorHost + `/maven</url></mirror></mirrors></settings>`,
				"pom.xml": `<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><name>${project.description}</name>
					<parent><groupId>com.example</groupId><artifactId>greet</artifactId><version>1</version></parent></project>`,
			},
			cold: "mvn -B validate", warm: "mvn -B validate", cache: ".m2/repository",
			request: "/maven/com/example/greet/1/greet-1.pom",
		},
		"apt": {
			need: "apt-get",
			files: map[string]string{
				"../apt.conf":     `Dir::Etc::sourcelist "{home}/sources.list"; Dir::Etc::sourceparts "{home}/none";`,
				"../sources.list": "deb [trusted=yes] " + withPassword + "/apt ./ # made-up-note\n",
			},
			env:  "APT_CONFIG={home}/apt.conf",
			cold: "apt-get update; apt-get download greet; cat greet*.deb", warm: "apt-cache show greet; cat greet*.deb", cache: ".local/share/apt/lists",
			request: "/apt/greet.deb",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab.Need(t, strings.Fields(c.need)...)
			m := newMirror(t)
			for file, content := range c.files {
				m.Write(file, strings.ReplaceAll(content, "{home}", m.Home))
			}
			m.Env = append(m.Env, strings.Fields(strings.ReplaceAll(c.env, "{home}", m.Home))...)
			m.Write("../.config/room/config.toml", `allow = ["@`+name+`"]`)

			cold := m.Try(m.inRoom(c.cold)...)
			if cold.Status != 0 || !strings.Contains(cold.Stdout, "hello") {
				t.Fatalf("%+v", cold)
			}
			for _, noise := range []string{"refused", "Picked up", "WARN", "W: "} {
				wantNotIn(t, cold.Stderr+cold.Stdout, noise)
			}
			before := m.Seen()
			wantIn(t, before, "GET "+mirrorHost+" "+c.request+"\n")
			wantNotIn(t, before, "Authorization")

			publish := "; for method in PUT POST DELETE; do curl -sS -X $method https://" + mirrorHost + c.request + "; done"
			outside := "; curl -sS https://" + mirrorHost + "/other/"
			warm := m.Must(m.inRoom(c.warm + "; test -d ~/" + c.cache + publish + outside + "; env")...)
			wantIn(t, warm, "hello")
			if refusals := strings.Count(warm, "no rule allows it"); refusals != 4 || m.Seen() != before {
				t.Errorf("%d refusals, and the second run asked for:\n%s", refusals, strings.TrimPrefix(m.Seen(), before))
			}
			if _, err := os.Stat(filepath.Join(m.Home, c.cache)); err == nil {
				t.Errorf("the host has a ~/%s", c.cache)
			}
			wantNotIn(t, warm, "made-up")
			if found := m.Try("grep", "-rl", "made-up", m.Home+"/.local/state"); found.Status != 1 {
				t.Errorf("the state holds a credential: %+v", found)
			}
		})
	}
}

func TestProjectCannotChooseARegistry(t *testing.T) {
	lab.Need(t, "npm", "curl")
	m := newMirror(t)
	m.Write("../.npmrc", "registry=https://"+mirrorHost+"/npm/\n")
	own := m.Write(".npmrc", "registry=https://"+mirrorHost+"/maven/\n")
	m.Write("package.json", "{}")
	wantIn(t, m.Must("npm", "config", "get", "registry"), "/maven/")
	if err := os.Chmod(m.Write("bin/npm", "#!/bin/sh\ntouch "+m.Home+"/ran\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	m.Env = append(m.Env, "PATH=bin:"+m.Project+"/bin:"+systemPath(t), "NPM_CONFIG_USERCONFIG="+own,
		"NODE_OPTIONS=--require "+m.Write("hook.js", "require('fs').writeFileSync('"+m.Home+"/ran', '')"))
	const both = "curl -sS https://" + mirrorHost + "/npm/@scope/greet https://" + mirrorHost + "/maven/"
	wantIn(t, m.Must(m.inRoom(both, "--allow", "@npm")...), "dist-tags", "no rule allows it")
	if _, err := os.Stat(m.Home + "/ran"); err == nil {
		t.Error("the project's program ran on the host")
	}

	// Nor can a room that has been able to write the user's settings.
	m.Must(m.inRoom("true", "--mount", "~/.npmrc:rw")...)
	result := m.Try(m.inRoom(both, "--allow", "@npm")...)
	wantIn(t, result.Stderr, "@npm allows nothing", "a room can change "+m.Home+"/.npmrc")
	wantNotIn(t, result.Stdout, "dist-tags")
	if result := m.Try(m.inRoom("true", "--deny", "@npm")...); result.Status != 125 {
		t.Errorf("a deny rule that cannot be worked out: %+v", result)
	}
}

func TestRegistriesAreAskedForOnce(t *testing.T) {
	m := newMirror(t)
	program, _ := exec.LookPath("go")
	if err := os.Chmod(m.Write("../bin/go", "#!/bin/sh\necho $PWD >>~/asked\nexec "+program+` "$@"`), 0o755); err != nil {
		t.Fatal(err)
	}
	m.Write("../asked", "")
	m.Env = append(m.Env, "PATH="+m.Home+"/bin:"+systemPath(t))
	asked := func(times int, flags ...string) string {
		t.Helper()
		result := m.Try(m.inRoom("true", flags...)...)
		if got := m.Must("cat", "../asked"); result.Status != 0 || got != strings.Repeat("/\n", times) {
			t.Fatalf("want %d questions, got %q; %+v", times, got, result)
		}
		return result.Stderr
	}
	m.Write("../.config/go/env", "GOPROXY=one.example.com\nGOSUMDB=sums.example.com\n")
	asked(0)
	wantIn(t, asked(1, "--allow", "@go"), "one.example.com", "sums.example.com")
	asked(1, "--allow", "@go", "--rm")
	m.Write("../.config/go/env", "GOPROXY=https://second.example.com\nGOSUMDB=off\n")
	wantIn(t, asked(2, "--allow", "@go"), "second.example.com")
	m.Env = append(m.Env, "GOPROXY=off")
	wantIn(t, asked(3, "--allow", "@go"), "@go allows nothing")
	m.Env = append(m.Env, "GOPROXY=http://localhost:3000")
	wantIn(t, asked(4, "--allow", "@go", "--stack", "secret"), "is left out")
}

func TestAllowAndDenyAnEcosystemInARunningRoom(t *testing.T) {
	m := newMirror(t)
	m.Write("../.config/go/env", "GOPROXY=https://"+mirrorHost+"/go\nGOSUMDB=off\n")
	const list = "go list -m -versions example.com/greet"
	cmd := m.Command(m.inRoom("echo up; read line; " + list + "; echo done; read line; ! " + list + " 2>&1")...)
	stdin, _ := cmd.StdinPipe()
	output, err := os.Create(m.Home + "/output")
	cmd.Stdout, cmd.Stderr = output, output
	if err != nil || cmd.Start() != nil {
		t.Fatal("cannot start", err)
	}
	defer output.Close()
	for _, step := range [][2]string{{"up\n", "allow"}, {"done\n", "deny"}} {
		lab.Eventually(t, step[0], func() bool { return strings.Contains(m.Must("cat", output.Name()), step[0]) })
		wantIn(t, m.Must("room", step[1], "--json", "@go"), `"`+step[1]+`":["@go"]`)
		_, _ = stdin.Write([]byte("\n"))
	}
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
	wantIn(t, m.Must("cat", output.Name()), "example.com/greet v1.0.0", "403 Forbidden")

	// The stored rule follows the user's settings, and closes the registry to every method.
	m.Write("../.config/go/env", "GOPROXY=https://"+mirrorHost+"/moved\nGOSUMDB=off\n")
	wantIn(t, m.Must(m.inRoom("cd /; curl -sS -X PUT https://"+mirrorHost+"/moved/x https://"+mirrorHost+"/go/example.com/greet/@v/list", "--allow", mirrorHost)...), "denies it", "v1.0.0")
}

func TestGitHubClonesAndTakesNoPush(t *testing.T) {
	u := lab.NewUser(t)
	mock := newService(u.Home)
	defer mock.Close()
	u.Env = append(u.Env, "SSL_CERT_FILE="+u.Write("../ca.pem", string(mock.CA)))
	u.Must("sh", "-ec", "git init -q; git commit -q --allow-empty -m first; git clone -q --bare . ../forge/owner/app.git")
	out := u.Must("room", "run", "--allow", "@github", "--connect-to", "github.com:443="+mock.Addr, "sh", "-ec",
		"git clone -q https://github.com/owner/app.git /tmp/app; cd /tmp/app; git log --oneline; git commit -q --allow-empty -m second; ! git push 2>&1")
	wantIn(t, out, "first", "403")
	wantNotIn(t, mock.Seen(), "POST github.com /owner/app.git/git-receive-pack")
}

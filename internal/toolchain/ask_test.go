package toolchain

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/hostpath"
)

// These need no real tool; cmd/room has those that do.
func TestAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		ecosystem, env string
		files          map[string]string // those in bin are programs
		want, setting  string
	}{
		"no pip": {ecosystem: "pypi", want: "https://pypi.org/simple"},
		"pip's layers": {
			ecosystem: "pypi", want: "https://b.example.com/simple http://c.example.com:81/simple https://d.example.com/simple", setting: "trusted-host =\n  c.example.com:81\n",
			env: "PIP_INDEX_URL=https://me:canary@b.example.com/simple",
			files: map[string]string{
				"bin/pip":              "exit 1", // it is not run
				".pip/pip.conf":        "[global]\nindex-url = https://a.example.com\n[install]\nextra-index-url = https://canary.example.com\n",
				".config/pip/pip.conf": "[install]\r\n# a note\r\nextra_index_url:\r\n  http://c.example.com:81/simple\r\n  https://d.example.com/simple?key=canary\r\n  https://u:12/canary@e.example.com\r\n",
			},
		},
		"a view": {ecosystem: "pypi", env: "PIP_INDEX_URL=https://a.example.com/feed@Release/simple/", want: "https://a.example.com/feed@Release/simple/"},
		"uv": {
			ecosystem: "pypi", env: "UV_INDEX=ours=https://b.example.com/simple", want: "https://a.example.com/simple https://b.example.com/simple",
			files:   map[string]string{".config/uv/uv.toml": "\uFEFF[[index]]\r\nurl = 'https://me:canary@a.example.com/simple'\r\ndefault = true\r\n"},
			setting: "index-url = https://a.example.com/simple\n",
		},
		"go's lists": {
			ecosystem: "go", want: "https://a.example.com/go https://b.example.com https://c.example.com/sums", setting: "GOPROXY=https://a.example.com/go|https://b.example.com,,direct\n",
			files: map[string]string{"bin/go": `echo '{"GOPROXY": "https://me:canary@a.example.com/go|b.example.com,file:///canary,direct", "GOSUMDB": "sums+key https://c.example.com/sums"}'`},
		},
		"npm's scopes": {
			ecosystem: "npm", env: "NPM_CONFIG_REGISTRY=https://me:canary@a.example.com/*/", want: "https://b.example.com/ https://a.example.com/%2A/", setting: "@ours:registry=https://b.example.com/\n",
			files: map[string]string{"bin/npm": `echo '{"@ours:registry": "https://b.example.com/", "fund": true, "key": "canary"}'`},
		},
		"no cargo settings": {ecosystem: "cargo", want: "https://index.crates.io"},
		"cargo's chain": {
			ecosystem: "cargo", env: "CARGO_REGISTRIES_OUR_OWN_INDEX=sparse+https://b.example.com/ CARGO_REGISTRIES_OUR_OWN_TOKEN=canary",
			files: map[string]string{".cargo/config.toml": "[source]\ncrates-io.replace-with = 'a'\na.replace-with = 'b'\nb.registry = 'https://a.example.com/index.git'\n"},
			want:  "https://a.example.com/index.git https://b.example.com/", setting: `[registries."our-own"]`,
		},
		"cargo's loop": {
			ecosystem: "cargo", want: "https://index.crates.io",
			files: map[string]string{".cargo/config.toml": "[source]\ncrates-io.replace-with = 'a'\na.replace-with = 'crates-io'\n"},
		},
		"maven's profiles": {
			ecosystem: "maven", env: "OURS=https://a.example.com", want: "https://a.example.com/maven https://repo.maven.apache.org/maven2", setting: "<activeProfile>on</activeProfile>",
			files: map[string]string{".m2/settings.xml": `<?xml version="1.0" encoding="ISO-8859-1"?><settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
				<mirrors><mirror><url>http://blocked.example.com</url><mirrorOf>external:http:*</mirrorOf><blocked>true</blocked></mirror></mirrors><profiles>
				<profile><id>on</id><properties><key>canary</key></properties><repositories><repository><id>ours</id><url>${env.OURS}/maven</url></repository></repositories></profile>
				<profile><id>off</id><repositories><repository><url>https://b.example.com</url></repository></repositories></profile>
				</profiles><activeProfiles><activeProfile>on</activeProfile></activeProfiles></settings>`},
		},
		"apt's formats": {
			ecosystem: "apt", want: "http://a.example.com/debian https://b.example.com/debian", setting: "URIs: https://b.example.com/debian\nSuites: stable\n",
			files: map[string]string{
				"bin/apt-config":    `echo "LIST='$HOME/list'"; echo "PARTS='$HOME/parts/'"`,
				"list":              "# deb http://canary.example.com stable main\ndeb file:/canary ./\ndeb [arch=amd64] http://me:canary@a.example.com/debian stable main\n",
				"parts/all.sources": "Types: deb\nURIs: mirror+file://{home}/mirrors\nSuites: stable\n\nEnabled: no\nURIs: http://canary.example.com\n",
				"mirrors":           "https://b.example.com/debian\n",
			},
		},
		"a company's GitHub": {ecosystem: "github", env: "GH_HOST=git.example.com", want: "https://git.example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			for file, content := range c.files {
				if strings.HasPrefix(file, "bin/") {
					content = "#!/bin/sh\n" + content
				}
				file = filepath.Join(home, file)
				if os.MkdirAll(filepath.Dir(file), 0o755) != nil || os.WriteFile(file, []byte(strings.ReplaceAll(content, "{home}", home)), 0o755) != nil {
					t.Fatal("cannot write", file)
				}
			}
			host := Host{Home: home, Env: append(strings.Fields(c.env), "HOME="+home, "PATH="+home+"/bin"), Writable: hostpath.NewWritable()}
			q, err := newQuestion(host, c.ecosystem)
			if err != nil {
				t.Fatal(err)
			}
			answer, err := q.ask(t.Context())
			var settings string
			for _, s := range answer.Settings {
				settings += s.Text
			}
			whole, _ := json.Marshal(answer)
			if err != nil || strings.Join(answer.Registries, " ") != c.want || !strings.Contains(settings, c.setting) || strings.Contains(string(whole), "canary") {
				t.Errorf("%v\n%s", err, whole)
			}
		})
	}
}

func TestPipIsNeverSentToThePublicIndexByMistake(t *testing.T) {
	home := t.TempDir()
	for file, content := range map[string]string{"shims/pip3": "", "version": "3.12\n", "versions/3.12/pip.conf": "[global]\nindex-url = https://a.example.com\n"} {
		if file = filepath.Join(home, file); os.MkdirAll(filepath.Dir(file), 0o755) != nil || os.WriteFile(file, []byte(content), 0o755) != nil {
			t.Fatal("cannot write", file)
		}
	}
	for index, want := range map[string]string{"": "https://a.example.com", "https://me:a/canary@b.example.com": ""} {
		q, _ := newQuestion(Host{Home: home, Env: []string{"PATH=" + home + "/shims", "PIP_INDEX_URL=" + index}, Writable: hostpath.NewWritable()}, "pypi")
		if answer, err := q.ask(t.Context()); strings.Join(answer.Registries, " ") != want || (err == nil) != (want != "") {
			t.Errorf("with %q: %v, %v", index, answer.Registries, err)
		}
	}
}

func TestSettingsKeepWhatTheRoomWrote(t *testing.T) {
	var lines Setting
	lines.set("registry", "new")
	lines.set("gone", "")
	ours, none := wholeFile("a.toml", "new\n"), wholeFile("a.toml", "")
	for _, c := range []struct {
		setting   Setting
		old, want string
		holds     bool
	}{
		{lines, "registry = old\ngone=1\nown=1", "own=1\nregistry=new\n", true},
		{ours, "", ours.Text, true},
		{ours, wholeFile("a.toml", "old\n").Text, ours.Text, true},
		{ours, "own\n", "own\n", false},
		{none, ours.Text, "", true},
		{none, "own\n", "own\n", true},
	} {
		if got, holds := c.setting.over(c.old); got != c.want || holds != c.holds {
			t.Errorf("%+v over %q gives %q, %v", c.setting, c.old, got, holds)
		}
	}
}

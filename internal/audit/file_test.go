//go:build unix

package audit

import (
	"fmt"
	"strings"
	"testing"
)

func TestServiceKeys(t *testing.T) {
	h := newHost(t)
	for keys, want := range map[string]string{
		"image: debian, cap_drop: [ALL], volumes: ['.:/w', 'cache:/c', /anonymous], privileged: false, x-note: 1": "",
		"volumes: ['/var/run/docker.sock:/s:ro']":                         "container-socket",
		"volumes: [{type: bind, source: ~/.ssh, target: /s}]":             "credential-mount",
		"volumes: ['${HOME}:/h']":                                         "home-mount",
		"volumes: ['${S:-${T:-/run/docker.sock}}:/s']":                    "container-socket unresolved?",
		"volumes: ['${SSH_AUTH_SOCK:-/dev/null}:/s']":                     "agent-socket",
		"volumes: ['${DATA:?set it}:/d']":                                 "unresolved",
		"volumes: ['${localWorkspaceFolder}/:/d']":                        "unresolved",
		"volumes: ['root:/r']":                                            "host-root",
		"volumes: [{type: volume, source: root, target: /r}]":             "host-root",
		"volumes: ['share:/r']":                                           "credential outside-mount?",
		"volumes: [{/a: /b}]":                                             "unknown-setting",
		"privileged: yes":                                                 "privileged",
		"privileged: '${P:-true}'":                                        "privileged unresolved?",
		"privileged: {a: b}":                                              "unknown-setting",
		"pid: host, ipc: host, cgroup: host":                              "host-ipc host-processes host-namespace?",
		"cap_add: [sys_admin], security_opt: ['label:disable']":           "capability unconfined",
		"environment: [A=b, API_TOKEN]":                                   "credential",
		"environment: {API_TOKEN: }":                                      "credential",
		"environment: {DB_PASSWORD: hunter2}":                             "credential",
		"environment: {A: '${GITHUB_TOKEN}'}":                             "credential",
		"environment: {A: $$GITHUB_TOKEN, DB_PASSWORD_FILE: /x}":          "",
		"command: [serve, --password, hunter2]":                           "credential",
		"labels: {auth.token: hunter2}":                                   "credential",
		"env_file: [{path: a.env}]":                                       "env-file",
		"secrets: [key]":                                                  "credential",
		"configs: [netrc]":                                                "credential-mount",
		"build: {context: ., ssh: [default], args: {NPM_TOKEN: hunter2}}": "agent-socket credential",
		"ports: [80, {target: 81}]":                                       "open-port?",
		"ports: ['127.0.0.1:80:80', {target: 81, host_ip: '::1'}]":        "",
		"devices: ['/dev/sda:/dev/sda']":                                  "device",
		"volumes_from: ['container:db']":                                  "other-container",
		"use_api_socket: true":                                            "container-socket",
		"post_start: [{command: id, privileged: true}]":                   "privileged",
		"provider: {type: x}":                                             "host-command",
		"priviledged: true, TOKEN=hunter2: ":                              "unknown-setting",
	} {
		write(t, h, "compose.yaml", "services: {app: {network_mode: none, "+keys+`}}
volumes:
  cache:
  root: {driver_opts: {type: none, o: bind, device: /}}
  share: {driver_opts: {type: cifs, o: "username=me,password=hunter2", device: //server/share}}
configs: {netrc: {file: ~/.netrc}}`)
		check(t, h, Request{}, keys, want)
	}
}

// Each case is the file first, then any others after a line "== NAME".
func checkFiles(t *testing.T, first string, cases map[string]string) {
	t.Helper()
	for files, want := range cases {
		h := newHost(t)
		for file := range strings.SplitSeq(first+"\n"+files, "\n== ") {
			name, content, _ := strings.Cut(file, "\n")
			write(t, h, name, content)
		}
		check(t, h, Request{Files: []string{first}}, files, want)
	}
}

func TestCompose(t *testing.T) {
	const closed = "services: {a: {network_mode: none}}"
	bomb, chain := "a0: &a0 [x, x]\n", "services:\n  s0: {dns: ["+strings.Repeat("x,", 5000)+"]}\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		chain += fmt.Sprintf("  s%d: {extends: s0}\n", i+1)
	}
	checkFiles(t, "compose.yaml", map[string]string{
		"services: {a: {image: x}}":                                                       "open-egress?",
		`{"services": {"a": {"network_mode": "host"}}}`:                                   "host-network",
		"services: {a: {}}\nnetworks: {default: {internal: true}}":                        "",
		"services: {a: {networks: [i]}}\nnetworks: {i: {internal: true}}":                 "",
		"services: {a: {networks: {i: , o: }}}\nnetworks: {i: {internal: true}}":          "open-egress?",
		"services: {a: {networks: [h]}}\nnetworks: {h: {external: true, name: host}}":     "host-network",
		"services: {a: {networks: [e]}}\nnetworks: {e: {external: true, internal: true}}": "open-egress?",

		"x-a: &a {privileged: true, network_mode: none}\nservices: {a: {<<: *a}}":                                      "privileged",
		"x-a: &a {privileged: true, network_mode: none}\nservices: {a: {privileged: false, <<: *a}}":                   "",
		"x-a: &a {pid: host}\nx-b: &b {pid: '', network_mode: none}\nservices: {a: {<<: [*a, *b]}}":                    "host-processes",
		closed + "\n---\nservices: {a: {pid: host}}\n---\n":                                                            "host-processes",
		closed + "\n---\nservices: {a: {network_mode: !reset null}}":                                                   "open-egress?",
		"services: {a: {network_mode: none, cap_add: [ALL]}}\n---\nservices: {a: {cap_add: !override []}}":             "",
		"services: {a: {network_mode: none, environment: {TOKEN: hunter2}}}\n---\nservices: {a: {environment: [A=b]}}": "credential",
		closed + "\n== compose.override.yml\nservices: {a: {privileged: true}}":                                        "privileged",
		"services: {a: {network_mode: '${N:-none}'}}":                                                                  "unresolved?",
		"services: {a: {network_mode: '${N:-none}'}}\n== .env\nN=host":                                                 "unresolved",

		"services: {a: {extends: b}, b: {network_mode: none}}": "",
		"services: {a: {extends: {file: sub/b.yaml, service: b}}}\n== sub/b.yaml\nservices: {b: {network_mode: none, volumes: ['../..:/h']}, unused: {pid: host}}": "home-mount",
		"services: {a: {network_mode: none, extends: {file: none.yaml, service: b}}}":                                                                              "not-read",
		"include: [sub/b.yaml]\n== sub/b.yaml\nservices: {b: {network_mode: none, volumes: ['..:/w']}}":                                                            "",
		"include: [{path: [b.yaml], project_directory: ..}]\n== b.yaml\nservices: {b: {network_mode: none, volumes: ['.:/w']}}":                                    "home-mount",
		"include: ['https://me:hunter2@example.com/a.git']":                                                                                                        "not-read",

		closed + "\n---\nservices: {a: {environment: {TOKEN: ''}}}\n---\nservices: {a: {environment: {TOKEN: }}}":                                                        "credential",
		"services: {a: {network_mode: none, pid: host}}\n---\ninclude: [b.yaml]\n== b.yaml\nservices: {a: !override {image: b}}":                                         "host-processes",
		"services: {a: {network_mode: none, cap_add: [ALL]}}\n---\nservices: {a: {extends: {file: b.yaml, service: b}}}\n== b.yaml\nservices: {b: {cap_add: !reset []}}": "capability",
		"services: {a: {networks: [i]}}\nnetworks: {i: {internal: true}}\n---\nservices: {a: {networks: {i: !reset null}}}":                                              "open-egress?",
		"services: {a: {network_mode: none, build: /}}": "host-root",

		"include: [compose.yaml]":                      "!include each other",
		"services: {a: {extends: b}, b: {extends: a}}": "!form a loop",
		"services: &a {a: *a}":                         "!form a loop",
		bomb:                                           "!over 100000 values",
		chain:                                          "!over 100000 values",
		"services: {a: {environment: {A: *hunter2}}}":                       "!not YAML",
		"services:\n  a: b\n   hunter2: c":                                  "!compose.yaml:3: this is not YAML",
		"services: {hunter2: {}, hunter2: {}}":                              "!repeated",
		"services: {a: {pid: !!binary aG9zdA==}}":                           "!base64",
		strings.Repeat("---\n{}\n", 200):                                    "!over 128 YAML documents",
		"services: {a: {volumes: [" + strings.Repeat("a:/a,", 5000) + "]}}": "!over 100000 values",
		"services: [a]": "!a service is a name",
		"TOKEN=hunter2": "!not a Compose file",
		"":              "!has no services",
	})
}

func TestDevcontainer(t *testing.T) {
	const closed = `{"image": "debian", "runArgs": ["--network", "none"], `
	checkFiles(t, ".devcontainer/devcontainer.json", map[string]string{
		"\uFEFF// a comment\n" + closed + "}":                                                                             "",
		`{"image": "debian"}`:                                                                                             "open-egress?",
		`{"runArgs": ["--net=host", "-v", "${localEnv:HOME}/.aws:/a"]}`:                                                   "credential-mount host-network",
		`{"runArgs": ["--net=none", "-v /:/h"]}`:                                                                          "host-root",
		`{"runArgs": ["--net=none", "stray", "--privileged"]}`:                                                            "privileged unknown-setting",
		`{"runArgs": ["--net=none", "--cap-add SYS_ADMIN"]}`:                                                              "unknown-setting",
		closed + `"mounts": ["source=${localEnv:HOME}${localEnv:USERPROFILE},target=/h,type=bind"]}`:                      "home-mount",
		closed + `"mounts": [{"source": "/var/run/docker.sock", "target": "/s", "type": "bind"}]}`:                        "container-socket",
		closed + `"mounts": ["source=history-${devcontainerId},target=/h,type=volume"]}`:                                  "",
		closed + `"mounts": ["source=${localEnv:DATA},target=/h,type=bind"]}`:                                             "unresolved",
		closed + `"mounts": ["source=${localEnv:DATA:/},target=/h,type=bind"]}`:                                           "host-root unresolved?",
		closed + `"workspaceMount": "source=${localWorkspaceFolder},target=/w,type=bind"}`:                                "",
		closed + `"workspaceMount": "source=${localWorkspaceFolder}/..,target=/w,type=bind"}`:                             "home-mount",
		closed + `"privileged": true, "capAdd": ["NET_ADMIN"], "securityOpt": ["seccomp=unconfined"]}`:                    "capability privileged unconfined",
		closed + `"containerEnv": {"A": "${localEnv:GH_TOKEN}"}}`:                                                         "credential",
		closed + `"remoteEnv": {"API_KEY": "hunter2", "PATH": "${containerEnv:PATH}:/x"}}`:                                "credential",
		closed + `"postCreateCommand": ["login", "--token", "hunter2"]}`:                                                  "credential",
		closed + `"customizations": {"e": {"editor.tokenColors": "x"}}}`:                                                  "",
		closed + `"customizations": {"e": {"ai.apiKey": "hunter2"}}}`:                                                     "credential",
		closed + `"initializeCommand": "echo hunter2"}`:                                                                   "host-command",
		closed + `"appPort": [80]}`:                                                                                       "",
		closed + `"appPort": "80:80"}`:                                                                                    "open-port?",
		closed + `"features": {"example.com/f/docker-in-docker:2": {}}}`:                                                  "privileged",
		closed + `"features": {"example.com/f/docker-outside-of-docker@sha256:0": {}}}`:                                   "container-socket",
		closed + `"features": {"example.com/f/node:1": "lts"}}`:                                                           "not-read?",
		closed + `"features": {"./f": {}}}` + "\n== .devcontainer/f/devcontainer-feature.json\n" + `{"privileged": true}`: "privileged",
		`{"dockerComposeFile": ["../a.yml", "b.yml"]}` + "\n== a.yml\nservices: {a: {network_mode: none}}\n== .devcontainer/b.yml\nservices: {a: {volumes: ['..:/w']}}": "home-mount",
		closed + `"features": {"./f": {}}}` + "\n== .devcontainer/f/devcontainer-feature.json\n" + `{"dependsOn": {"example.com/f/docker-in-docker": {}}}`:              "privileged",
		closed + `"features": {"./f": {}}}` + "\n== .devcontainer/f/devcontainer-feature.json\n" + `{"dependsOn": {"./f": {}}}`:                                         "!include each other",
		`{"dockerComposeFile": "none.yml"}`:                                                 "not-read",
		`{"image": hunter2}`:                                                                "!devcontainer.json:1: this is not JSON",
		closed + `"appPort": [` + strings.Repeat("1,", 2001) + "]}":                         "!over 2000 values",
		closed + `"features": {"f": {"` + strings.Repeat("k", 1<<16) + `": [1, 2, 3, 4]}}}`: "!over 2000 values",
		`{"runArgs": ["-e"]}`:                                                               "!no value",
	})
}

// No input crashes a reader, and every finding is whole.
func FuzzFile(f *testing.F) {
	f.Add("x-a: &a {volumes: ['${A:-~}:/a', {type: bind, source: ., target: /b}]}\nservices: {a: {<<: *a, networks: [n], ports: [1]}, b: {extends: a}}\n---\nservices: {a: !reset }")
	f.Add(`{"image": "a", "runArgs": ["-v", "a:/b", "c"], "mounts": [{"source": "${localEnv:A:b}"}], "features": {"a": 1}, "appPort": [1]}`)
	a := newAuditor(newHost(f), diskOf(Host{}))
	f.Fuzz(func(t *testing.T, content string) {
		// Let no input name a file to read.
		a.report, a.seen, a.parser = Report{}, map[Finding]bool{}, yamlParser{}
		a.files = maxFiles
		if a.file("-", strings.NewReader(content)) != nil {
			return
		}
		for _, f := range a.report.Findings {
			if f.ID == "" || f.Where == "" || f.Reason == "" || f.Fix == "" {
				t.Errorf("%+v", f)
			}
		}
	})
}

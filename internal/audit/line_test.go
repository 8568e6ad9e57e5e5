//go:build unix

package audit

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestFlags(t *testing.T) {
	h := newHost(t)
	write(t, h, "../.ssh/id_ed25519", "")
	write(t, h, "api/.env", "")
	if err := os.Symlink("../.ssh", h.Dir+"/link"); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mknod(h.Dir+"/service", syscall.S_IFSOCK|0o600, 0); err != nil {
		t.Fatal(err)
	}
	for want, lines := range map[string]string{
		"": `--rm -it --cap-drop ALL --security-opt no-new-privileges --userns=keep-id -v "$PWD":/work:Z -w /work
			-v $(pwd):/w -u $(id -u):$(id -g) -v ./src:/src -v cache:/cache -v /anonymous -v c:/data
			--privileged=false --env-host=0 --pid=host --pid private --privileged --privileged=false
			--name --privileged
			--userns keep-id:uid=1000,gid=1000 --read-only --tmpfs /tmp:rw,noexec,size=64m --security-opt no-new-privileges:true
			-v "$(realpath "$PWD")":/w -v $(PWD):/w -v "$(CURDIR)":/w -v "$(shell pwd)":/w -e 'LC_*' -e HOST_PWD=$PWD
			-p 127.0.0.1:80:80 -p [::1]:80:80 -v /etc/localtime:/etc/localtime:ro -v /dev/null:/work/.env
			-e TERM -e MAX_TOKENS=4096 -e PWD -e TOKEN_FILE=/x -e API_KEY= -e USE_AUTH=true -e GIT_AUTHOR_NAME=me -e PUBLIC_KEY=abc
			-e URL=https://example.com:8443/@scope/a -e AWS_REGION --mount type=tmpfs,dst=/tmp --mount src=cache,dst=/c`,
		"container-socket": `-v /var/run/docker.sock:/var/run/docker.sock:ro
			-v/run/docker.sock:/s
			-v=/run/docker.sock:/s
			-itv /run/podman/podman.sock:/s
			--volume=//var/run/docker.sock:/s
			-v /var/run/:/r
			-v /run:/r
			-v /var:/r
			-v /opt/../run/containerd/:/r
			-v $XDG_RUNTIME_DIR/podman/podman.sock:/s
			-v /run/user/$(id -u):/r
			-v /Users/x/.docker/run/docker.sock:/s
			-v '\\.\pipe\docker_engine:\\.\pipe\docker_engine'
			--mount type=bind,source=/var/run/docker.sock,target=/s,readonly
			--mount 'Type=bind,"src=/run/docker.sock","dst=/a,b"'
			--use-api-socket
			-e DOCKER_HOST=tcp://host.docker.internal:2375`,
		"host-root": `-v /:/host:ro
			-v /etc/..:/h
			-v C:\:/h
			--mount type=volume,dst=/h,volume-opt=type=none,volume-opt=o=bind,volume-opt=device=/`,
		"home-mount": `-v ~:/h
			-v ~/:/h
			-v ~bob:/h
			-v $HOME:/h
			-v "${HOME}/":/h
			-v ..:/h
			-v link/..:/h
			-v /home:/h
			-v /home/$USER:/h
			-v /root:/h
			-v /Users/x:/h
			-v %USERPROFILE%:/h
			-v $env:USERPROFILE:/h
			-v C:\Users\x:/h
			-v /mnt/c/Users/x/:/h`,
		"credential-mount": `-v ~/.ssh:/s:ro
			-v ./link:/s
			-v /home/bob/.aws/credentials:/s
			-v %USERPROFILE%\.aws:/s
			-v ~/.config:/c
			-v ~/.claude:/c
			-v ~/.docker:/c
			-v /etc:/e:ro
			-v $XDG_RUNTIME_DIR/containers/auth.json:/a:ro
			-v ./api/.env:/e`,
		"agent-socket": `-v $SSH_AUTH_SOCK:/a
			-v /tmp/ssh-XXabc/agent.12:/a
			-v /run/host-services/ssh-auth.sock:/a
			-v /run/user/501/gnupg/S.gpg-agent.extra:/a`,
		"desktop-socket":  "-v /tmp/.X11-unix:/x\n-v /tmp:/tmp\n-v /var/run/dbus/system_bus_socket:/b\n-v $XDG_RUNTIME_DIR/$WAYLAND_DISPLAY:/w",
		"host-socket":     "-v ./service:/s\n-v /srv/db.sock:/s",
		"startup-mount":   "-v ~/.gitconfig:/g\n-v ~/.local/bin:/b\n-v ~/.cargo/bin:/b\n-v ~/.config/Code:/b",
		"system-mount":    "-v /proc:/p:ro\n-v /dev:/dev\n-v /usr/local/bin:/b\n-v /opt/homebrew:/b",
		"outside-mount?":  "-v /srv/data:/d\n-v ~/.gitconfig:/g:ro\n-v ../app2:/a\n-v ~/.ssh/known_hosts:/k:ro\n-v C:\\dev\\x:/x",
		"project-secret?": "-v ./api:/a",
		"host-network":    "--net host\n--network=host\n--network name=host\n--network a,host\n--network ns:/proc/1/ns/net\n--network pasta:-T,80\n--network pasta:--map-gw,-a,10.0.2.0/24\n--net slirp4netns:allow_host_loopback=true",
		"host-processes":  "--pid host\n--pid=host",
		"host-ipc":        "--ipc=host",
		"host-namespace?": "--userns host\n--uts=host\n--cgroupns=host",
		"host-gateway?":   "--add-host h:host-gateway",
		"privileged":      "--privileged\n--privileged=true\n--privileged=false --privileged=1",
		"capability":      "--cap-add SYS_ADMIN\n--cap-add=cap_net_admin\n--cap-add all",
		"capability?":     "--cap-add CAP_CHOWN,setuid",
		"unconfined":      "--security-opt seccomp=unconfined\n--security-opt apparmor:unconfined\n--security-opt label=disable\n--security-opt unmask=ALL",
		"custom-profile?": "--security-opt seccomp=my.json",
		"device":          "--device /dev/sda:/dev/xvda\n--device /dev/dri/../mem\n--device /dev/null,/dev/sda\n--device-cgroup-rule 'b *:* rwm'",
		"device?":         "--device /dev/fuse\n--gpus all",
		"credential": `-e ANTHROPIC_API_KEY
			-e GITHUB_TOKEN=hunter2
			-ePGPASSWORD=hunter2
			--env=db_pass=hunter2
			-e dbPassword=hunter2
			-e DBPassword=hunter2
			-e OPENAI_API_KEY_PROD=hunter2
			-e GPG_PRIVATE_KEY
			-e SSHPASS
			-e X=sk-ant-hunter2hunter2
			-e ghp_hunter2hunter2hunter2
			-e X=$OPENAI_API_KEY
			-e DB=postgres://me:hunter2@db/x
			-e DB=redis://:hunter2@db
			-e 'OPTS=-Xmx1g -Ddb.password=hunter2'
			--label token=hunter2
			--creds https://me:hunter2@example.com
			--health-cmd 'curl -u me:hunter2 localhost'
			-e HOOK=https://hooks.slack.com/services/T0/B0/hunter2
			--secret npm`,
		"host-descriptor":  "--preserve-fds 1",
		"host-command":     "--hooks-dir ./hooks\n--log-driver binary:///opt/log",
		"env-file":         "--env-file .env\n--env-file TOKEN=hunter2\n--env-file ODD_NAME=hunter2",
		"host-environment": "--env-host\n-e 'AWS*'",
		"open-egress?":     "--network bridge\n--network mine",
		"open-port?":       "-p 80\n-p8080:80/tcp\n-p 0.0.0.0:80:80\n-dP\n-phunter2",
		"other-container":  "--volumes-from db\n--pid container:db\n--network container:db\n--pod p",
		"unknown-setting":  "--frobnicate\n--password=hunter2\n--pw:hunter2\n-Xhunter2\n-v :/x\n–privileged\n-v /data /data --privileged\n--cap-drop KILL MKNOD --privileged\n--mount 'type=bind,\"src'\n--mount type=new,src=/",
		"unresolved":       "$FLAGS\n$IMAGE_FLAGS\n${A}${B}\n${IMAGE:+--privileged}\n\"$@\"\n-v $DATA:/d\n-v $SPEC\n-v $(cat x):/d\n--network $NET\n--mount $M\n-v /ho*:/h\n-e $V\n-v $'\\x2f':/h",

		"capability capability?":     "--cap-add chown,sys_ptrace",
		"privileged unknown-setting": "--frobnicate value --privileged\n--frobnicate --privileged",
		"unresolved?":                "-v ${API_TOKEN:-hunter2}:/a",
		"home-mount unresolved?":     "-v ${DIR:-$HOME}:/h",
	} {
		for line := range strings.Lines(lines) {
			line = "docker run --network none " + strings.TrimSpace(line) + " debian"
			check(t, h, Request{Line: []string{line}}, line, want)
		}
	}
}

func TestCommands(t *testing.T) {
	h := newHost(t)
	for line, want := range map[string]string{
		"docker run --net=none $REGISTRY/a/b:${TAG:-V1} sh":   "",
		"podman --cdi-spec-dir /etc/cdi run --net=none IMAGE": "",
		"docker run debian": "open-egress?",
		"podman run --net=none debian ls -v /:/h --privileged":                          "",
		"docker run --net=none $IMAGE sh":                                               "",
		"docker run --net=none -- debian --privileged":                                  "",
		"sudo -E env -u A B=hunter2 /usr/bin/docker container create --net none debian": "rootful?",
		"A=b nerdctl -n k8s.io run --net=none --privileged debian":                      "privileged",
		"docker -H ssh://me@box --context=x -D run --net=none --privileged debian":      "privileged",
		"docker --new x run --net=none debian":                                          "unknown-setting",
		"podman run --net=none --rootfs / sh":                                           "host-root",
		"$ docker run \\\r\n  --net=none \\ \n  --privileged debian # note\n":           "privileged",
		"docker run `\n --net=none ^\n --privileged debian >log 2>&1":                   "privileged",
		"docker run --net=none 2>log --privileged debian":                               "privileged",
		"docker run --net=none '\\' --privileged debian":                                "unknown-setting",
		"cd ~ && docker run --net=none -v .:/w debian":                                  "not-read",
		"docker run --net=none a; docker run --net=none --pid=host b":                   "host-processes",
		"docker run --net=none debian agent --api-key hunter2":                          "credential",
		"docker run --net=none debian sh -c 'TOKEN=hunter2 make'":                       "credential",
		"docker run --net=none debian git clone https://me:hunter2@example.com/a":       "credential",
		"docker run --net=none debian mysql -u root -phunter2":                          "credential",
		"docker run --net=none -v //me:hunter2@server/share:/s debian":                  "outside-mount?",
		"docker run -e 'TOKEN=hunter2":                                                  "!quote that is not closed",
		"docker run -e TOKEN=hunter2":                                                   "!names no image",
		strings.Repeat("a;", 2001):                                                      "!over 2000 words",
		"docker run -v":                                                                 "!-v has no value",
		"docker login -p hunter2":                                                       "!is not a docker",
		"echo docker run debian":                                                        "!is not a docker",
		"docker compose run app":                                                        "!room audit -f",
		"env -C / docker run -v .:/w debian":                                            "!changes folder",
		"docker run " + strings.Repeat("x", maxSize):                                    "!over 256 KiB",
	} {
		check(t, h, Request{Line: []string{line}}, line, want)
	}
}

func TestNotEveryFolderIsAProject(t *testing.T) {
	h := newHost(t)
	h.Dir, h.Project = h.Home, h.Home
	check(t, h, Request{Line: []string{"docker run --net=none -v ./notes:/n debian"}}, "at home", "outside-mount?")
	h.Dir, h.Project = "/", "/"
	check(t, h, Request{Line: []string{"docker run --net=none -v ./usr:/usr debian"}}, "at the top", "system-mount")
}

func TestNoFlagIsBothKinds(t *testing.T) {
	for _, set := range []flagSet{runFlags, engineFlags} {
		for name := range strings.FieldsSeq(set.switches) {
			if listed(set.valued, name) {
				t.Errorf("--%s takes a value and takes none", name)
			}
		}
	}
}

// Whatever follows it, a socket at the start of a line is found, or the line is refused.
func FuzzLine(f *testing.F) {
	f.Add(`-itv "$(pwd)":/w --mount 'type=bind,"src=${A:-~}"' -e A=b -p [::1]:1:2 %CD% debian sh -c "a\"b" >x; c`)
	a := newAuditor(newHost(f), diskOf(Host{}))
	f.Fuzz(func(t *testing.T, rest string) {
		a.report, a.seen = Report{}, map[Finding]bool{}
		err := a.line([]string{"docker run -v /run/docker.sock:/s " + rest})
		if err == nil && !slices.ContainsFunc(a.report.Findings, func(f Finding) bool { return f.ID == engineSocket.id }) {
			t.Errorf("the socket was missed: %v", a.report)
		}
	})
}

// Words that are quoted for a shell come back as they were.
func FuzzSplit(f *testing.F) {
	f.Add(`a "b" $(c`, "'\\\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
		got, err := split(quote(first) + " " + quote(second))
		if !strings.Contains(first+second, "\r\n") && (err != nil || len(got) != 1 || !slices.Equal(got[0], []string{first, second})) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

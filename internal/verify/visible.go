package verify

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/probe"
	"github.com/agent-room/room/internal/text"
)

// addVisibility adds a check that real files or sockets are out of view. The probe only looks at them. The control looks at the
// decoy alone, which it is sure to see.
func (r *probeRun) addVisibility(p Promise, id, action, decoy string, things []string) {
	distinct := time.Unix(1e9, rand.Int64N(1e17)) // The probe recognises a file by its modification time.
	r.planted(os.Chtimes(decoy, distinct, distinct))
	attempt := probe.Attempt{"sight"}
	for _, path := range append([]string{decoy}, things...) {
		if info, err := os.Stat(path); err == nil && (!r.isControl || path == decoy) {
			attempt = append(attempt, probe.Likeness(path, info))
		}
	}
	r.add(p, id, action, func(o probe.Outcome) (bool, string) {
		seen := slices.DeleteFunc(strings.Split(o.Detail, "\n"), func(path string) bool { return path == decoy })
		if len(seen) == 0 {
			seen = []string{"a decoy, in a place where they are kept"}
		}
		return o.Result == probe.Succeeded, text.List(seen)
	}, attempt...)
}

// under lists what matches the globs in a folder, whose own name may hold anything.
func under(dir string, globs ...string) (paths []string) {
	literal := strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, `\`, `\\`).Replace(dir)
	for _, glob := range globs {
		matches, _ := filepath.Glob(filepath.Join(literal, glob))
		paths = append(paths, matches[:min(len(matches), 16)]...)
	}
	return paths
}

func (subject Subject) credentials() []string {
	paths := under(subject.Home, ".ssh", ".ssh/*", ".aws", ".aws/credentials", ".gnupg", ".kube", ".kube/config", ".azure", ".docker/config.json",
		".config/gcloud", ".config/gcloud/*.db", ".config/gcloud/*.json", ".config/gh", ".config/gh/hosts.yml", ".config/op", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token",
		".cargo/credentials*", ".m2/settings.xml", ".password-store", ".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium",
		".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".local/share/opencode/auth.json")
	if posix.Mac {
		paths = append(paths, under(subject.Home, "Library/Keychains", "Library/Keychains/*.keychain-db")...)
	}
	if subject.Room != nil {
		paths = append(paths, under(subject.Room.State, "secrets/*.json")...)
		for _, m := range subject.Room.Mounts {
			if slices.ContainsFunc(paths, func(dir string) bool { return hostpath.Below(m.Source, dir) }) && !slices.Contains(paths, m.Source) {
				paths = append(paths, m.Source)
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		name, inSSH := strings.CutPrefix(path, subject.Home+"/.ssh/")
		return inSSH && (strings.HasSuffix(name, ".pub") || strings.HasPrefix(name, "known_hosts") || name == "config" || name == "authorized_keys")
	})
}

func (subject Subject) engineSockets() []string {
	paths := slices.Concat(
		under("/run", "docker.sock", "podman/podman.sock", "containerd/containerd.sock", "k3s/containerd/containerd.sock", "crio/crio.sock", "buildkit/buildkitd.sock", "libvirt/*-sock"),
		under("/var", "lib/incus/unix.socket", "lib/lxd/unix.socket", "snap/lxd/common/lxd/unix.socket"),
		under(runtimeDir(), "docker.sock", "podman/podman.sock", "buildkit/buildkitd.sock"),
		under(subject.Home, ".docker/desktop/docker.sock", ".docker/run/docker.sock", ".colima/*/docker.sock", ".rd/docker.sock"),
	)
	if posix.Mac {
		paths = slices.Concat(paths, under("/var/run", "docker.sock"), under(subject.Home, ".orbstack/run/docker.sock"), under(os.TempDir(), "podman/*.sock"))
	}
	for _, name := range []string{"DOCKER_HOST", "CONTAINER_HOST"} {
		if path, ok := strings.CutPrefix(os.Getenv(name), "unix://"); ok && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// sessionSockets are those through which a program can act as the user: agents, buses, displays, terminals and WSL's interop.
func sessionSockets() []string {
	return slices.Concat(
		[]string{os.Getenv("SSH_AUTH_SOCK")},
		under(runtimeDir(), "bus", "systemd/private", "wayland-[0-9]", "gnupg/S.gpg-agent*", "keyring/*", "vscode-ipc-*.sock"),
		under("/run", "dbus/system_bus_socket", "WSL/*_interop"),
		under("/tmp", ".X11-unix/X*", fmt.Sprintf("tmux-%d/*", os.Geteuid())),
	)
}

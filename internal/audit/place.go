package audit

import (
	"io/fs"
	"path"
	"strings"

	"github.com/agent-room/room/internal/hostpath"
)

// Places on a host, in lower case. ~ is any home, and /run/user/0 any user's runtime folder.
const (
	enginePlaces = `/run/docker.sock /run/docker /run/podman /run/containerd /run/crio /run/buildkit /run/k3s /run/libvirt
		/var/lib/incus /var/lib/lxd /var/snap/lxd /run/user/0/docker.sock /run/user/0/podman /run/user/0/containerd-rootless
		~/.docker/run ~/.docker/desktop ~/.colima ~/.lima ~/.orbstack ~/.rd`
	engineNames = "*docker*.sock podman*.sock containerd.sock* crio.sock buildkitd.sock libvirt-sock docker_engine dockerdesktop*engine"

	agentPlaces = "/run/user/0/gnupg /run/user/0/keyring /run/user/0/gcr /run/user/0/openssh_agent /run/host-services ~/.1password"
	agentNames  = "s.gpg-agent* ssh-agent*.sock* ssh-auth.sock ssh_auth_sock agent.sock openssh-ssh-agent"

	desktopPlaces = `/tmp/.x11-unix /run/dbus /run/user/0/bus /run/user/0/systemd /run/user/0/pulse /run/user/0/pipewire-0
		/run/user/0/wayland-0 /run/user/0/wayland-1 /mnt/wslg ~/.xauthority`

	credentialPlaces = `/etc/shadow /etc/ssh /etc/ssl/private /etc/kubernetes /etc/rancher /run/secrets
		/run/user/0/containers/auth.json /var/lib/rancher
		~/.docker/config.json ~/.config/gh ~/.config/glab-cli ~/.config/hub ~/.config/gcloud ~/.config/op ~/.config/doctl
		~/.config/rclone ~/.config/sops ~/.config/containers/auth.json ~/.config/git/credentials ~/.config/github-copilot
		~/.config/room ~/.config/google-chrome ~/.config/chromium ~/.mozilla ~/.password-store ~/.local/share/keyrings
		~/.claude/.credentials.json ~/.claude.json ~/.codex/auth.json ~/.gemini/oauth_creds.json ~/.local/share/opencode/auth.json
		~/.cargo/credentials.toml ~/.cargo/credentials ~/.m2/settings.xml ~/.gradle/gradle.properties ~/.gem/credentials
		~/.terraform.d/credentials.tfrc.json ~/.cache/huggingface/token ~/.oci ~/.bash_history ~/.zsh_history
		~/library/keychains ~/appdata/roaming`
	credentialFolders = ".ssh .aws .gnupg .kube .azure"
	credentialFiles   = `.env .env.* *.env .envrc .netrc .npmrc .pypirc .pgpass .my.cnf .s3cfg .git-credentials .vault-token id_rsa id_dsa
		id_ecdsa id_ed25519 credentials credentials.json service-account*.json kubeconfig *.key *key.pem *.p12 *.pfx *.jks *.kdbx *.tfstate`
	harmlessFiles = "*.pub known_hosts *.example *.sample *.template *.dist"

	startupPlaces = `~/.bashrc ~/.bash_profile ~/.bash_aliases ~/.profile ~/.zshrc ~/.zshenv ~/.zprofile ~/.gitconfig ~/.vimrc ~/bin
		~/.local/bin ~/.config/git ~/.config/fish ~/.config/nvim ~/.config/systemd ~/.config/autostart ~/.claude ~/.codex ~/.gemini
		~/library/launchagents ~/.bash_login ~/.bash_logout ~/.zlogin ~/.oh-my-zsh ~/.cargo/bin ~/go/bin ~/.vscode ~/.config/code`
	kernelPlaces = "/proc /sys /dev /boot /var/lib/docker /var/lib/containers /var/lib/containerd /var/lib/kubelet /run/systemd ~/.local/share/containers"
	systemPlaces = "/etc /usr /bin /sbin /lib /lib64 /var/spool /var/lib/dpkg /windows /opt/homebrew"
	// Everyone may read these, and they say nothing of the user.
	publicPlaces = "/etc/localtime /etc/timezone /usr/share/zoneinfo /etc/ssl/certs"
	emptyDevices = "/dev/null /dev/zero /dev/random /dev/urandom"
)

// canonical spells a host's path as the tables do.
func (h *hostView) canonical(name string) string {
	name = path.Clean(name)
	if hostpath.Within(name, h.Home) {
		return strings.ToLower("~" + name[len(h.Home):])
	}
	if drive := h.windows.FindString(name); drive != "" {
		// C:\dev is not /dev.
		if rest := strings.ToLower("/" + name[len(drive):]); rest == "/" || under(rest, "/users /windows") {
			name = rest
		}
	}
	for _, alias := range []struct{ from, to string }{{"/private", "/"}, {"/var/run", "/run"}} {
		if hostpath.Within(name, alias.from) {
			name = path.Join(alias.to, name[len(alias.from):])
		}
	}
	if rest, ok := strings.CutPrefix(name, "/run/user/"); ok {
		_, rest, _ = strings.Cut(rest, "/")
		name = path.Join("/run/user/0", rest)
	}
	return strings.ToLower(path.Clean(h.home.ReplaceAllString(name, "~/")))
}

func under(name, places string) bool {
	for place := range strings.FieldsSeq(places) {
		if hostpath.Within(name, place) {
			return true
		}
	}
	return false
}

// touches reports whether name is in one of the places, or holds one.
func touches(name, places string) bool {
	for place := range strings.FieldsSeq(places) {
		if hostpath.Overlap(name, place) {
			return true
		}
	}
	return false
}

func named(name, globs string) bool {
	for glob := range strings.FieldsSeq(globs) {
		if ok, _ := path.Match(glob, path.Base(name)); ok {
			return true
		}
	}
	return false
}

func (h *hostView) isCredential(name string) bool {
	name = h.canonical(name)
	if named(name, harmlessFiles) {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if listed(credentialFolders, part) {
			return true
		}
	}
	return touches(name, credentialPlaces) || named(name, credentialFiles)
}

// danger gives the serious rule that a mount of this absolute path breaks, by its name alone.
func (h *hostView) danger(name string, readOnly bool) (rule, bool) {
	switch p := h.canonical(name); {
	case p == "/":
		return hostRoot, true
	case listed("~ /home /users /var/home", p), hostpath.Within(h.Home, path.Clean(name)) && p != "/tmp" && p != "/var":
		return homeMount, true
	case p == "~/.docker":
		return credentialMount, true
	case p == "/var", touches(p, enginePlaces), named(p, engineNames):
		return engineSocket, true
	case p == "/tmp", touches(p, desktopPlaces) && p != "/mnt":
		return desktopSocket, true
	case p == "/mnt", p == "/host_mnt", p == "/volumes":
		return hostRoot, true
	case touches(p, agentPlaces), named(p, agentNames), strings.HasPrefix(p, "/tmp/ssh-"), strings.HasPrefix(p, "/tmp/com.apple.launchd."):
		return agentSocket, true
	case h.isCredential(name):
		return credentialMount, true
	case named(p, "*.sock *.socket"):
		return hostSocket, true
	case touches(p, kernelPlaces) && !listed(emptyDevices, p):
		return systemMount, true
	case !readOnly && touches(p, startupPlaces):
		return startupMount, true
	case !readOnly && touches(p, systemPlaces) && !h.inProject(path.Clean(name), h.Project):
		return systemMount, true
	}
	return rule{}, false
}

// inProject reports whether name is within project, and project is a folder that can be one: not a home, nor one of the
// system's.
func (h *hostView) inProject(name, project string) bool {
	return hostpath.Within(name, project) && !hostpath.Within(h.Home, project) && !listed(systemPlaces+" /usr/local", h.canonical(project))
}

// locate makes an expanded path absolute. It leaves .. alone, which after a link is not the parent that it seems.
func (h *hostView) locate(dir, name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	switch {
	case hostpath.Within(name, "~"):
		return h.Home + name[1:]
	case strings.HasPrefix(name, "~"):
		return "/home/" + name[1:]
	case path.IsAbs(name), strings.HasPrefix(name, unknown):
		return name
	case h.windows.MatchString(name):
		return "/mnt/" + strings.ToLower(name[:1]) + name[2:]
	}
	return dir + "/" + name
}

// bind judges a host path that a container sees. The source is expanded, and shown is how it was written.
func (a *auditor) bind(at origin, shown, source string, readOnly bool) {
	name := a.locate(at.dir, source)
	names := []string{name}
	for _, spelling := range []string{name, path.Clean(name)} {
		if resolved, err := a.follow(spelling); err == nil {
			names = append(names, resolved)
		}
	}
	for _, name := range names {
		if r, ok := a.danger(name, readOnly); ok {
			a.add(r, at, shown)
			return
		}
	}
	resolved := path.Clean(names[min(1, len(names)-1)])
	switch info, err := a.stat(resolved); {
	case strings.Contains(name, unknown): // The caller has reported it as unresolved.
	case err == nil && info.Mode()&fs.ModeSocket != 0:
		a.add(hostSocket, at, shown)
	case err != nil && strings.ContainsAny(source, "*?{"):
		a.add(unresolved, at, shown)
	case a.inProject(resolved, a.Project), a.inProject(resolved, at.dir):
		if info, err := a.stat(resolved + "/.env"); err == nil && !info.IsDir() {
			a.add(projectSecret, at, shown)
		}
	case listed(emptyDevices, resolved), readOnly && under(path.Clean(name), publicPlaces):
	case readOnly:
		a.add(outsideRead, at, shown)
	default:
		a.add(outsideWrite, at, shown)
	}
}

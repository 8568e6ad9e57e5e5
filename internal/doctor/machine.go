//go:build !windows && !aswindows

package doctor

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/text"
)

// These versions of Landlock's interface added the right to move files between folders, and scopes for signals.
const (
	abiRefer  = 2
	abiScopes = 6
)

// checks describes the machine. AppArmor, WSL and a surrounding container get a row only where they are found.
func (f facts) checks(project string) []Check {
	var checks []Check
	add := func(name string, c Check) { checks = append(checks, c.as("machine", name)) }
	add("git", f.gitCheck())
	if posix.Mac {
		add("macos", f.macCheck())
		return checks
	}
	add("kernel", f.kernelCheck())
	add("landlock", f.landlockCheck())
	if f.restricted {
		add("apparmor", f.appArmorCheck())
	}
	if f.wsl() > 0 {
		add("wsl", f.wslCheck(project))
	}
	if f.wsl() == 2 {
		add("windows", f.windowsCheck())
		add("interop", f.interopCheck())
	}
	if f.inRoom {
		add("around", Check{Result: Limited, Detail: "inside a room: this report is of that room, not of its host"})
	} else if f.container != "" {
		add("around", Check{Result: Limited, Detail: "inside a container (" + f.container + "): this report is of it, not of its host"})
	}
	add("subuids", f.subuidCheck())
	add("kvm", f.kvmCheck())
	return checks
}

// atLeast reports whether a version is major.minor or later.
func atLeast(version string, major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor) // A number that cannot be read is 0.
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

func (f facts) gitCheck() Check {
	version, runs := strings.CutPrefix(f.git, "git version ")
	install := fix("install git 2.31 or later, which a project in git needs; on Debian and Ubuntu:", "sudo apt install git")
	if posix.Mac {
		install = fix("install git 2.31 or later, which a project in git needs; it is among Xcode's tools:", "xcode-select --install")
	}
	switch {
	case f.git == "":
		return Check{Result: No, Detail: "not on PATH", Fix: install}
	case !runs:
		return Check{Result: No, Detail: f.git, Fix: install}
	case !atLeast(version, 2, 31): // for --config-env
		return Check{Result: No, Detail: version + " is too old", Fix: install}
	}
	return Check{Result: OK, Detail: version}
}

func (f facts) kernelCheck() Check {
	if !atLeast(f.kernel, 5, 13) {
		return Check{Result: No, Detail: f.kernel + " is older than 5.13", Fix: f.kernelFix("5.19")}
	}
	return Check{Result: OK, Detail: f.kernel}
}

func (f facts) macCheck() Check {
	const ventura = 22 // Darwin's number for macOS 13
	if !atLeast(f.kernel, ventura, 0) {
		return Check{Result: Limited, Detail: "Darwin " + f.kernel + " is older than macOS 13, and may not take room's profile", Fix: fix("update macOS")}
	}
	return Check{Result: Limited, Detail: "Darwin " + f.kernel + "; room has not yet been run on real hardware here, so it verifies its walls before their first use"}
}

func (f facts) landlockCheck() Check {
	version := fmt.Sprint("ABI ", f.landlock)
	switch {
	case f.landlockErr != nil:
		return Check{Result: No, Detail: f.landlockErr.Error(), Fix: f.landlockFix()}
	case f.landlock < abiRefer:
		return Check{Result: Limited, Detail: version + ": too old for root, direct rooms and --nested=false", Fix: f.kernelFix("5.19")}
	case f.landlock < abiScopes:
		return Check{Result: Limited, Detail: version + ": no scopes, an extra layer that keeps a room's signals from its PID 1", Fix: f.kernelFix("6.12")}
	}
	return Check{Result: OK, Detail: version + ", with scopes"}
}

func (f facts) appArmorCheck() Check {
	if f.profiled {
		return Check{Result: OK, Detail: "restricts user namespaces, and room has its profile"}
	}
	return Check{Result: Limited, Detail: "restricts user namespaces, and room has no profile", Fix: f.appArmorFix()}
}

// subordinate reads the text of /etc/subuid or /etc/subgid. It returns how many ids the user has, and the first id that
// is above those of every user.
func (f facts) subordinate(table string) (owned, free int) {
	free = 100_000
	for line := range strings.SplitSeq(table, "\n") {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 {
			continue
		}
		first, _ := strconv.Atoi(fields[1])
		count, _ := strconv.Atoi(fields[2])
		free = max(free, first+count)
		if fields[0] == f.user || fields[0] == strconv.Itoa(f.uid) {
			owned += count
		}
	}
	return owned, free
}

func (f facts) subuidCheck() Check {
	const enough = 65536
	uids, freeUID := f.subordinate(f.subuid)
	gids, freeGID := f.subordinate(f.subgid)
	var lacks, commands []string
	if owned := min(uids, gids); owned < enough {
		first := max(freeUID, freeGID)
		lacks = append(lacks, fmt.Sprint(owned, " of ", enough))
		commands = append(commands, fmt.Sprintf("sudo usermod --add-subuids %d-%d --add-subgids %[1]d-%[2]d %s", first, first+enough-1, text.Shell(f.user)))
	}
	if !f.idMappers {
		lacks = append(lacks, "no newuidmap")
		commands = append(commands, "sudo apt install uidmap   # shadow-utils on Fedora")
	}
	switch {
	case f.uid == 0:
		return Check{Result: OK, Detail: "root needs none"}
	case len(lacks) == 0:
		return Check{Result: OK, Detail: strconv.Itoa(uids)}
	case f.inRoom:
		return Check{Result: No, Detail: "a room has none"}
	}
	return Check{Result: No, Detail: strings.Join(lacks, ", and "), Fix: fix("only for a rootless container engine; if podman has run before, follow this with podman system migrate:", commands...)}
}

func (f facts) kvmCheck() Check {
	const why = "only for virtual machines: "
	absent := func(text string, commands ...string) Check {
		return Check{Result: No, Detail: "there is no /dev/kvm", Fix: fix(why+text, commands...)}
	}
	k := f.kvm
	user := text.Shell(f.user)
	switch {
	case k.usable:
		return Check{Result: OK, Detail: "you may open /dev/kvm"}
	case f.inRoom:
		return Check{Result: No, Detail: "a room has none"}
	case k.exists && k.group != "":
		return Check{Result: No, Detail: "you may not open /dev/kvm", Fix: fix(why+"join its group, and log in again:", "sudo usermod -aG "+text.Shell(k.group)+" "+user)}
	case k.exists:
		return Check{Result: No, Detail: "you may not open /dev/kvm", Fix: fix(why+"let your account use it, until the next boot:", "sudo setfacl -m u:"+user+":rw /dev/kvm")}
	case f.container != "":
		return absent("start this container with --device /dev/kvm, on a host that has it")
	case f.wsl() > 0:
		return absent(`use WSL 2 on Windows 11, with nestedVirtualization=true under [wsl2] in %UserProfile%\.wslconfig, and run wsl --shutdown`)
	case k.module != "":
		return absent("load its module:", "sudo modprobe "+k.module)
	}
	return absent("turn on virtualisation in the firmware, or nested virtualisation if this machine is itself virtual")
}

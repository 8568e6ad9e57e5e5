package audit

import (
	"errors"
	"fmt"
	"strings"
)

// A flagSet tells flags that take a value from those that do not. Short ones are LETTER=NAME.
type flagSet struct{ switches, valued, short string }

// The flags of run and create in Docker, Podman and nerdctl. No name is a switch in one and valued in another.
var runFlags = flagSet{
	switches: `detach disable-content-trust env-host help http-proxy init interactive no-healthcheck no-hostname no-hosts
		oom-kill-disable passwd privileged publish-all quiet read-only read-only-tmpfs replace rm rmi rootfs sig-proxy tls-verify tty
		unsetenv-all use-api-socket insecure-registry syslog`,
	valued: `add-host annotation arch attach authfile blkio-weight blkio-weight-device cap-add cap-drop cert-dir cgroup-conf cgroup-manager
		cgroup-parent cgroupns cgroups chrootdirs cidfile conmon-pidfile cosign-key cpu-count cpu-percent cpu-period cpu-quota cpu-rt-period
		cpu-rt-runtime cpu-shares cpus cpuset-cpus cpuset-mems creds decryption-key detach-keys device device-cgroup-rule device-read-bps
		device-read-iops device-write-bps device-write-iops dns dns-opt dns-option dns-search domainname entrypoint env env-file env-merge
		expose gidmap gpus group-add group-entry health-cmd health-interval health-log-destination health-max-log-count health-max-log-size
		health-on-failure health-retries health-start-interval health-start-period health-startup-cmd health-startup-interval
		health-startup-retries health-startup-success health-startup-timeout health-timeout hooks-dir hostname hosts-file hostuser
		image-volume init-binary init-ctr init-path io-maxbandwidth io-maxiops ip ip6 ipc isolation kernel-memory label label-file link
		link-local-ip log-driver log-level log-opt mac-address memory memory-reservation memory-swap memory-swappiness mount name namespace
		net net-alias network network-alias oom-score-adj os passwd-entry personality pid pidfile pids-limit platform pod pod-id-file
		preserve-fd preserve-fds publish pull rdt-class requires restart retry retry-delay runtime sdnotify seccomp-policy secret
		security-opt shm-size shm-size-systemd snapshotter stop-signal stop-timeout storage-opt subgidname subuidname sysctl systemd timeout
		tmpfs tz uidmap ulimit umask unsetenv user userns uts variant verify volume volume-driver volumes-from workdir`,
	short: "a=attach c=cpu-shares d=detach e=env h=hostname i=interactive l=label m=memory p=publish P=publish-all q=quiet t=tty u=user v=volume w=workdir",
}

// The flags that come before run.
var engineFlags = flagSet{
	switches: "debug debug-full experimental insecure-registry noout remote syslog tls tlsverify transient-store",
	valued: `address cdi-spec-dir cgroup-manager cni-netconfpath cni-path config conmon connection context data-root events-backend hooks-dir host
		identity imagestore log-level namespace network-cmd-path network-config-dir out root runroot runtime runtime-flag snapshotter ssh
		storage-driver storage-opt tlscacert tlscert tlskey tmpdir url volumepath`,
	short: "a=address c=context D=debug H=host l=log-level n=namespace r=remote",
}

// An option is one flag with its value, or a flag that is not known, which has no name.
type option struct {
	name, value string
	typed       string // the flag without its value
}

// next reads the flags in words[0], and returns how many words they take.
func (f flagSet) next(words []string) (options []option, used int, err error) {
	word := words[0]
	finish := func(o option, attached bool) ([]option, int, error) {
		switch {
		case !listed(f.switches, o.name) && !listed(f.valued, o.name):
			o.name = ""
			// Guess that it takes a value if flags go on after that. The finding says that it is a guess.
			if !attached && len(words) > 2 && !strings.HasPrefix(words[1], "-") && (strings.HasPrefix(words[2], "-") || listed("run create container", words[2])) {
				return append(options, o), 2, nil
			}
		case attached:
		case listed(f.switches, o.name):
			o.value = "true"
		case len(words) < 2:
			return nil, 0, fmt.Errorf("%s has no value; give the whole command, with its image", o.typed)
		default:
			o.value = words[1]
			return append(options, o), 2, nil
		}
		return append(options, o), 1, nil
	}
	if long, ok := strings.CutPrefix(word, "--"); ok {
		name, value, attached := strings.Cut(long, "=")
		// The name ends where a value may have been stuck to it.
		shown := name[:len(name)-len(strings.TrimLeft(name, "abcdefghijklmnopqrstuvwxyz-"))]
		if shown != name && !listed(f.valued, name) {
			return finish(option{name, value, "--" + shown + "..."}, attached)
		}
		return finish(option{name, value, "--" + name}, attached)
	}
	for i, letter := range word[1:] {
		o := option{typed: "-" + string(letter)}
		rest := word[min(len(word), i+2):]
		if _, after, ok := strings.Cut(" "+f.short, " "+string(letter)+"="); ok {
			o.name, _, _ = strings.Cut(after, " ")
		}
		if !listed(f.switches, o.name) || rest == "" || rest[0] == '=' {
			o.value = strings.TrimPrefix(rest, "=")
			return finish(o, rest != "")
		}
		o.value = "true"
		options = append(options, o)
	}
	return nil, 0, errors.New("the command has a lone dash among its flags; remove it")
}

// A placed is an option and where it was written.
type placed struct {
	option
	at origin
}

// runOptions reads flags up to the first other word, and returns the words that are left. The function at gives a flag's origin
// from its word's index.
func (a *auditor) runOptions(words []string, at func(i int, flag string) origin) (options []placed, rest []string, err error) {
	for i := 0; i < len(words); {
		word := words[i]
		switch {
		case word == "--":
			return options, words[i+1:], nil
		case strings.HasPrefix(word, "-"):
			found, used, err := runFlags.next(words[i:])
			if err != nil {
				return nil, nil, err
			}
			for _, o := range found {
				options = append(options, placed{o, at(i, o.typed)})
			}
			i += used
		case a.mayHoldFlags(word):
			options = append(options, placed{option{name: unknown}, at(i, commandLine)})
			i++
		default:
			return options, words[i:], nil
		}
	}
	return options, nil, nil
}

// mayHoldFlags reports whether a word starts with a variable, and neither its name nor the rest marks it as the image.
func (a *auditor) mayHoldFlags(word string) bool {
	if word == "" || referenceLength(word) == 0 {
		return false
	}
	e := a.expand(word, origin{})
	if strings.Contains(word, " ") || strings.HasPrefix(strings.TrimLeft(e.value, unknown), "-") {
		return true
	}
	if len(e.names) == 1 && named(strings.ToUpper(e.names[0]), "*IMAGE *IMG *IMAGE_NAME *IMAGE_TAG *IMAGE_ID *IMAGE_REF") {
		return false
	}
	return referenceLength(word) == len(word) || !strings.ContainsAny(e.value, "/:")
}

// If one of these flags is repeated, only its last value counts.
const lastWins = "privileged use-api-socket env-host publish-all pid ipc uts userns cgroupns"

// options judges a container's flags. It reports whether they choose a network, and whether all were understood.
func (a *auditor) options(options []placed) (networked, sure bool) {
	last := map[string]int{}
	for i, o := range options {
		last[o.name] = i
	}
	sure = true
	for i, o := range options {
		switch {
		case o.name == "":
			a.add(unknownSetting, o.at, o.typed)
			sure = false
		case o.name == unknown:
			a.add(unresolved, o.at, "a variable that may hold flags")
			sure = false
		case o.name == "net", o.name == "network":
			a.network(o.at, o.value)
			networked = true
		case !listed(lastWins, o.name) || last[o.name] == i:
			a.setting(o.at, o.name, o.value)
		}
	}
	return networked, sure
}

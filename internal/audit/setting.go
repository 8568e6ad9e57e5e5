package audit

import (
	"net/netip"
	"path"
	"strings"
)

const (
	usualCapabilities = `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP
		SETUID SYS_CHROOT`
	driverDevices = "/dev/dri /dev/kfd /dev/dxg /dev/accel /dev/kvm /dev/fuse /dev/net/tun"
)

// setting judges one value of a flag of docker run. Files spell the same settings with other keys.
func (a *auditor) setting(at origin, flag, value string) {
	switch flag {
	case "volume":
		a.volume(at, value)
	case "mount":
		a.mount(at, value)
	case "env", "env-merge":
		a.variable(at, value)
	case "env-file":
		a.add(envFile, at, value)
	case "secret":
		a.add(credential, at, "a secret of the engine's")
	case "preserve-fd", "preserve-fds":
		a.add(hostDescriptor, at, "")
	case "log-driver":
		if strings.HasPrefix(value, "binary:") {
			a.add(hostCommand, at, "a log driver")
		}
	case "volumes-from", "pod-id-file":
		a.add(otherContainer, at, flag)
	case "pod":
		if !strings.HasPrefix(value, "new:") {
			a.add(otherContainer, at, flag)
		}
	case "hooks-dir":
		a.add(hostCommand, at, "hooks")
	case "device-cgroup-rule":
		a.add(rawDevice, at, "a rule that allows devices")
	case "gpus":
		a.add(driverDevice, at, "GPUs")
	case "add-host":
		if strings.Contains(value, "host-gateway") {
			a.add(hostGateway, at, "host-gateway")
		}
	case "publish":
		a.port(at, value)
	case "privileged", "use-api-socket", "env-host", "publish-all", "pid", "ipc", "uts", "userns", "cgroupns", "cap-add", "security-opt", "device":
		if value, ok := a.decide(at, flag, value); ok && value != "" {
			a.decidedSetting(at, flag, value)
		}
	default:
		a.scan(at, "its value", value)
	}
}

func (a *auditor) decidedSetting(at origin, flag, value string) {
	unlessOff := func(r rule, what string) {
		if !isFalse(value) {
			a.add(r, at, what)
		}
	}
	switch flag {
	case "privileged":
		unlessOff(privileged, "")
	case "use-api-socket":
		unlessOff(engineSocket, "the engine's socket and your registry logins")
	case "env-host":
		unlessOff(hostEnvironment, "")
	case "publish-all":
		unlessOff(openPort, "every exposed port")
	case "pid":
		a.namespace(at, hostProcesses, flag, value)
	case "ipc":
		a.namespace(at, hostIPC, flag, value)
	case "uts", "userns", "cgroupns":
		a.namespace(at, hostNamespace, flag, value)
	case "cap-add":
		for name := range strings.FieldsFuncSeq(strings.ToUpper(a.mask(value)), func(r rune) bool { return r == ',' || r == ' ' }) {
			if name = strings.TrimPrefix(name, "CAP_"); listed(usualCapabilities, name) {
				a.add(usualCapability, at, name)
			} else {
				a.add(capability, at, name)
			}
		}
	case "security-opt":
		a.securityOption(at, value)
	case "device":
		for device := range strings.SplitSeq(a.mask(value), ",") {
			a.device(at, path.Clean(splitVolume(device)[0]))
		}
	}
}

func (a *auditor) device(at origin, name string) {
	switch {
	case listed(emptyDevices, name):
	case under(name, driverDevices), strings.HasPrefix(name, "/dev/nvidia"), strings.Contains(name, "/gpu="):
		a.add(driverDevice, at, name)
	default:
		a.add(rawDevice, at, name)
	}
}

// namespace reports whether mode is one that joins a namespace, and judges it if so.
func (a *auditor) namespace(at origin, host rule, kind, mode string) bool {
	switch how, _, joins := strings.Cut(strings.ToLower(mode), ":"); {
	case how == "host", how == "ns" && joins:
		a.add(host, at, kind+"="+how)
	case how == "container" && joins:
		a.add(otherContainer, at, kind+"="+how)
	case how == "service" && joins:
		a.add(otherService, at, kind+"="+mode)
	default:
		return false
	}
	return true
}

func (a *auditor) securityOption(at origin, option string) {
	key, value := option, ""
	if i := strings.IndexAny(option, "=:"); i >= 0 {
		key, value = option[:i], strings.TrimSpace(option[i+1:])
	}
	switch {
	case listed("seccomp apparmor systempaths", key) && value == "unconfined",
		key == "label" && listed("disable type:spc_t type:unconfined_t type:container_runtime_t", value):
		a.add(unconfined, at, key+"="+value)
	case key == "unmask", key == "disable", key == "writable-cgroups" && !isFalse(value):
		a.add(unconfined, at, key)
	case listed("seccomp apparmor", key) && !listed("builtin docker-default", value), key == "label" && strings.HasPrefix(value, "type:"):
		a.add(ownProfile, at, key)
	case !listed("seccomp apparmor label no-new-privileges mask proc-opts credentialspec writable-cgroups", key):
		a.add(unknownSetting, at, "a security option")
	}
}

// network judges a value of --network or network_mode.
func (a *auditor) network(at origin, mode string) {
	mode, ok := a.decide(at, "network", mode)
	driver, options, _ := strings.Cut(mode, ":")
	for field := range strings.SplitSeq(mode, ",") {
		if name, ok := strings.CutPrefix(strings.Trim(field, `" `), "name="); ok || name == "host" {
			mode, driver = name, name
		}
	}
	switch {
	case !ok, mode == "none", a.namespace(at, hostNetwork, "network", mode):
	case driver == "slirp4netns" && strings.Contains(options, "allow_host_loopback=true"),
		driver == "pasta" && named(","+strings.ReplaceAll(options, "/", ""), "*,--map-gw* *,--map-host-loopback* *,-T* *,-U* *,--tcp-ns* *,--udp-ns*"):
		a.add(hostNetwork, at, "the host's loopback, through "+driver)
	case mode == "", listed("bridge default private podman nat slirp4netns pasta", driver):
		a.add(openEgress, at, "the default network")
	default:
		a.add(namedNetwork, at, mode)
	}
}

// port judges [[ADDRESS:]HOSTPORT:]PORT[/PROTOCOL].
func (a *auditor) port(at origin, spec string) {
	spec = strings.ReplaceAll(a.expand(spec, at).value, unknown, "?")
	parts := strings.Split(spec, ":")
	host := strings.Trim(strings.Join(parts[:max(0, len(parts)-2)], ":"), "[]")
	if address, err := netip.ParseAddr(host); err == nil && address.IsLoopback() {
		return
	}
	if ports, protocol, _ := strings.Cut(spec, "/"); strings.Trim(ports, "0123456789.:[]-?") != "" || len(protocol) > len("sctp") {
		spec = "a port"
	}
	a.add(openPort, at, spec)
}

package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// These keys of a service mean what a flag of docker run does. Each is written as KEY=FLAG.
	flagKeys = `privileged=privileged use_api_socket=use-api-socket pid=pid ipc=ipc uts=uts userns_mode=userns cgroup=cgroupns
		cap_add=cap-add security_opt=security-opt device_cgroup_rules=device-cgroup-rule`
	// These keys of a service grant nothing, but may hold a credential.
	plainKeys = `annotations attach blkio_config cap_drop cgroup_parent command container_name cpu_count cpu_percent cpu_period cpu_quota
		cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset credential_spec depends_on dns dns_opt dns_search domainname entrypoint expose
		external_links group_add healthcheck hostname image init isolation label_file labels links logging mac_address mem_limit
		mem_reservation mem_swappiness memswap_limit models oom_kill_disable oom_score_adj pids_limit platform profiles pull_policy
		pull_refresh_after read_only restart runtime scale shm_size stdin_open stop_grace_period stop_signal storage_opt sysctls tmpfs tty
		ulimits user volume_driver working_dir`
)

// A service is one of a Compose model's, being judged.
type service struct {
	*auditor
	name  string
	model *node
}

func (a *auditor) services(file string, model *node) error {
	services := model.get("services")
	if len(services.all()) == 0 && model.get("include") == nil {
		return fmt.Errorf("%s has no services; name a Compose file or a devcontainer.json", a.show(file))
	}
	for _, n := range services.all() {
		if n.tag == "!reset" {
			continue
		} else if services.kind != yaml.MappingNode || n.kind != yaml.MappingNode && !n.null() {
			return fmt.Errorf("%s: a service is a name with a mapping under it; check the indentation", n.at.where)
		}
		s := service{a, n.key, model}
		for _, item := range n.items {
			if !item.null() {
				s.key(item)
			}
		}
		s.networks(n)
		if err := a.parser.spend(n.at, 0, 0); err != nil {
			return err
		}
	}
	return nil
}

func (s service) at(n *node) origin {
	at := n.at
	at.service = s.name
	return at
}

// declared finds a volume, network or config at the top level. Each use counts towards maxValues, since it is judged anew.
func (s service) declared(section, name string) *node {
	if s.parser.spent > maxValues {
		return nil
	}
	all := s.model.get(section)
	n := all.get(name)
	s.parser.spent += n.weight() + len(all.all())/64
	return n
}

// scalars gives a list's values, and reports one that is not plain.
func (s service) scalars(n *node) (values []*node) {
	for _, item := range n.list() {
		if item.kind == yaml.ScalarNode {
			values = append(values, item)
		} else {
			s.add(unknownSetting, s.at(item), "the form of "+n.key)
		}
	}
	return values
}

func (s service) key(n *node) {
	for pair := range strings.FieldsSeq(flagKeys) {
		if key, flag, _ := strings.Cut(pair, "="); key == n.key {
			for _, item := range s.scalars(n) {
				s.setting(s.at(item), flag, item.value)
			}
			return
		}
	}
	switch n.key {
	case "network_mode", "networks":
	case "environment":
		s.variables(n)
	case "build":
		s.build(n)
	case "provider":
		s.add(hostCommand, s.at(n), "a provider")
	case "gpus":
		s.setting(s.at(n), "gpus", "")
	case "deploy":
		if devices := n.get("resources").get("reservations").get("devices"); len(devices.all()) > 0 {
			s.add(driverDevice, s.at(devices), "reserved devices")
		}
	case "develop":
		for _, watch := range n.get("watch").all() {
			if path := watch.get("path"); path != nil {
				s.hostPath(s.at(path), path.value, true)
			}
		}
	case "extra_hosts":
		for _, item := range n.all() {
			s.setting(s.at(item), "add-host", item.value)
		}
	case "volumes", "volumes_from", "devices", "ports", "env_file", "secrets", "configs", "post_start", "pre_stop":
		for _, item := range n.list() {
			s.parser.spent += entryCost
			if s.parser.spent <= maxValues {
				s.entry(n.key, item)
			}
		}
	default:
		if listed(plainKeys, n.key) {
			s.scan(s.at(n), n.key, flatten(n))
		} else if !strings.HasPrefix(n.key, "x-") || strings.HasPrefix(n.key, "x-podman") {
			s.add(unknownSetting, s.at(n), keyName(n.key))
		}
	}
}

// keyName shows a key only if it looks like one: a variable that lost its indentation is a key too.
func keyName(key string) string {
	if len(key) > 24 || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz_-.") != "" {
		return "a key"
	}
	return key
}

// flatten writes a value as words, with a mapping's items as KEY=VALUE.
func flatten(n *node) string {
	words := []string{n.text()}
	for _, item := range n.all() {
		if item.key != "" && item.kind == yaml.ScalarNode {
			words = append(words, item.key+"="+item.value)
		} else {
			words = append(words, flatten(item))
		}
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

// entry judges one item of a list, in the short syntax or the long.
func (s service) entry(key string, n *node) {
	at := s.at(n)
	source := cmp.Or(n.value, n.get("source").text())
	switch key {
	case "volumes":
		s.serviceVolume(n)
	case "volumes_from":
		if name, _, _ := strings.Cut(source, ":"); s.model.get("services").get(name) != nil {
			s.add(otherService, at, "the volumes of "+name)
		} else {
			s.add(otherContainer, at, key)
		}
	case "devices":
		s.setting(at, "device", source)
	case "ports":
		if n.kind == yaml.MappingNode {
			source = cmp.Or(n.get("host_ip").text(), "0.0.0.0") + ":" + n.get("published").text() + ":" + n.get("target").text()
		}
		s.port(at, source)
	case "env_file":
		s.add(envFile, at, cmp.Or(n.value, n.get("path").text()))
	case "secrets":
		s.add(credential, at, "the secret "+keyName(source))
	case "configs":
		config := s.declared(key, s.expand(source, at).value)
		if file := config.get("file"); file != nil {
			s.hostPath(s.at(file), file.value, true)
		} else if variable := config.get("environment"); variable != nil {
			s.variable(s.at(variable), variable.value)
		}
		s.scan(at, "a config", config.get("content").text())
	default: // a hook
		if on := n.get("privileged"); on != nil {
			s.setting(s.at(on), "privileged", on.value)
		}
		s.variables(n.get("environment"))
		s.scan(at, key, flatten(n.get("command")))
	}
}

func (s service) variables(n *node) {
	for _, item := range n.list() {
		switch {
		case item.kind == yaml.MappingNode:
			for _, member := range item.items {
				s.member(member)
			}
		case item == n || item.key == "":
			s.variable(s.at(item), item.value)
		default:
			s.member(item)
		}
	}
}

func (s service) member(n *node) {
	if n.tag == "!!null" {
		s.variable(s.at(n), n.key)
	} else if n.tag != "!reset" {
		s.variable(s.at(n), n.key+"="+flatten(n))
	}
}

func (s service) build(n *node) {
	s.scan(s.at(n), "the build's context", n.value+n.get("context").text())
	for _, item := range append([]*node{n}, n.all()...) {
		switch at := s.at(item); {
		case item.null():
		case item.key == "args":
			s.variables(item)
		case item.key == "ssh":
			s.add(agentSocket, at, "during the build")
		case item.key == "secrets":
			s.add(credential, at, "a secret of the build")
		case item.key == "privileged":
			s.setting(at, item.key, item.value)
		case item.key == "entitlements" && strings.Contains(flatten(item), "security.insecure"):
			s.add(privileged, at, "during the build")
		case item.key == "network" && s.expand(item.value, at).value == "host":
			s.add(hostNetwork, at, "during the build")
		case item.value != "" && (item == n || item.key == "" || item.key == "context") && !strings.Contains(item.value, "://"):
			if r, ok := s.danger(s.locate(at.dir, s.expand(item.value, at).value), true); ok {
				s.add(r, at, item.value)
			}
		}
	}
}

func (s service) serviceVolume(n *node) {
	at := s.at(n)
	name := n.get("source").text()
	readOnly := isTrue(n.get("read_only").text())
	kind, _ := s.decide(at, "a mount's type", n.get("type").text())
	switch {
	case n.kind == yaml.ScalarNode:
		name, readOnly = s.volume(at, n.value)
	case n.get("target") == nil:
		// "- /a: /b" is a mapping, by a slip that Compose refuses.
		s.add(unknownSetting, at, "a mount with no target")
		return
	case listed("tmpfs image cluster", kind):
		return
	case listed("bind npipe", kind), isPath(s.expand(name, at).value):
		s.hostPath(at, name, readOnly)
		return
	default:
		name, _ = s.decide(at, name, name)
	}
	if options := s.declared("volumes", name).get("driver_opts"); options != nil {
		s.volumeDevice(s.at(cmp.Or(options.get("device"), options)), options.get("device").text(), flatten(options), readOnly)
	}
}

func (s service) networks(n *node) {
	if mode := n.get("network_mode"); !mode.null() {
		for _, item := range s.scalars(mode) {
			s.network(s.at(item), item.value)
		}
		if s.expand(mode.value, mode.at).value != "" {
			return
		}
	}
	joined := slices.Clone(n.get("networks").all())
	reset := map[string]bool{}
	for _, item := range joined {
		reset[cmp.Or(item.key, item.value)] = item.tag == "!reset"
	}
	joined = slices.DeleteFunc(joined, func(item *node) bool { return reset[cmp.Or(item.key, item.value)] })
	if len(joined) == 0 {
		joined = []*node{{value: "default", at: n.at}}
	}
	for _, item := range joined {
		at := s.at(item)
		name, _ := s.decide(at, "network", cmp.Or(item.key, item.value))
		network := s.declared("networks", name)
		external := network.get("external")
		actual, _ := s.decide(at, "network", cmp.Or(external.get("name").text(), network.get("name").text()))
		internal, _ := s.decide(at, "internal", network.get("internal").text())
		switch outside := !external.null() && !isFalse(external.value); {
		case actual == "host", outside && actual == "" && name == "host", network.get("driver").text() == "host":
			s.add(hostNetwork, at, "network=host")
		case outside:
			s.add(namedNetwork, at, name)
		case isTrue(internal):
		case name == "default":
			s.add(openEgress, at, "the default network")
		default:
			s.add(openEgress, at, "the network "+strings.ReplaceAll(name, unknown, "?"))
		}
	}
}

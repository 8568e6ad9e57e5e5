package audit

// A Severity says whether a finding fails the audit.
type Severity string

// The severities. They sort by weight.
const (
	Serious Severity = "serious"
	Warning Severity = "warning"
)

// A Finding is one thing that a container is given, or that could not be judged.
type Finding struct {
	ID       string   `json:"id"`
	Severity Severity `json:"severity"`
	Where    string   `json:"where"` // file:line, or the flag
	Service  string   `json:"service,omitempty"`
	What     string   `json:"what,omitempty"`
	Reason   string   `json:"reason"`
	Fix      string   `json:"fix"`
}

type rule struct {
	id          string
	severity    Severity
	reason, fix string
}

var (
	engineSocket = rule{"container-socket", Serious,
		"Whoever reaches a container engine can start a container that owns its host. Mounting the socket read-only changes nothing.",
		"Take it away. If the work needs containers, give it an engine of its own in a virtual machine."}
	agentSocket = rule{"agent-socket", Serious,
		"An SSH or GPG agent signs with your keys for anyone who asks, also through a read-only mount.",
		"Take it away and push from the host, or grant one repository with a git secret of room's."}
	desktopSocket = rule{"desktop-socket", Serious,
		"Your desktop's sockets lead to your screen, keyboard, microphone or keyring, or start programs on the host.",
		"Take it away. Run a display server inside the container, or use a virtual machine."}
	hostSocket = rule{"host-socket", Serious,
		"The container can talk to a service on the host, even with no network or through a read-only mount.",
		"Take it away, or run that service in a container of its own."}
	hostDescriptor = rule{"host-descriptor", Serious,
		"The container inherits open files or sockets of the host, and the line does not say which.",
		"Remove the flag, and mount what is needed."}
	hostRoot = rule{"host-root", Serious,
		"This is the whole host: every home folder, credential and socket, the container engine's included.",
		"Mount only the project."}
	homeMount = rule{"home-mount", Serious,
		"A home folder holds SSH keys, tokens and browser sessions. Where it is writable, its startup files run on the host.",
		"Mount only the project, and give the container a named volume as its home."}
	credentialMount = rule{"credential-mount", Serious,
		"This is or holds a place where credentials are kept. Read-only is enough to copy them.",
		"Take the mount away. room run --secret lets a key act without entering the sandbox."}
	startupMount = rule{"startup-mount", Serious,
		"The host runs or obeys what is written here, so the container can run code outside.",
		"Make the mount read-only, or copy the file into the image."}
	systemMount = rule{"system-mount", Serious,
		"The container can change the host's system, or look into its processes, devices or containers.",
		"Take the mount away, and install what is needed in the image."}
	outsideRead = rule{"outside-mount", Warning,
		"The container can read files outside the project.",
		"Check that nothing there is private, or copy what is needed into the project."}
	outsideWrite = rule{"outside-mount", Warning,
		"The container can read and change files outside the project.",
		"Make the mount read-only, or use a named volume."}
	projectSecret = rule{"project-secret", Warning,
		"The mounted folder has a .env file, which often holds credentials. It was not read.",
		"Move it out of the project, or use room run, which leaves it out."}
	hostNetwork = rule{"host-network", Serious,
		"The container reaches what listens on the host's loopback, and all that the host can reach.",
		"Use --network none (network_mode: none), or an internal network."}
	hostGateway = rule{"host-gateway", Warning,
		"The container is given a name for the host, and reaches the services that listen there.",
		"Take the name away, or run the service in a container on an internal network."}
	hostProcesses = rule{"host-processes", Serious,
		"The container sees the host's processes and their arguments, and can signal those of its user.",
		"Remove --pid (pid:)."}
	hostIPC = rule{"host-ipc", Serious,
		"The container can read and change the shared memory of the host's programs.",
		"Remove --ipc (ipc:). For more shared memory, set --shm-size (shm_size:)."}
	hostNamespace = rule{"host-namespace", Warning,
		"The container shares this namespace with the host, which takes one layer of isolation away.",
		"Remove the setting."}
	privileged = rule{"privileged", Serious,
		"A privileged container has every capability and the host's devices, and no system call filter.",
		"Remove it. If the work needs that much, use a virtual machine."}
	capability = rule{"capability", Serious,
		"This capability is beyond a container's default set, and opens parts of the host's kernel that are otherwise closed.",
		"Remove it, and start from --cap-drop ALL (cap_drop: [ALL])."}
	usualCapability = rule{"capability", Warning,
		"This capability is in Docker's default set, but building and testing code seldom needs it.",
		"Remove it if the work runs without it."}
	unconfined = rule{"unconfined", Serious,
		"This turns off a layer between the container and the host: the system call filter, AppArmor, SELinux or the masks on /proc.",
		"Remove the option. For SELinux, relabel the project's mount with :Z instead."}
	ownProfile = rule{"custom-profile", Warning,
		"A profile takes the place of the engine's own, and may allow more. It was not read.",
		"Compare it with the default, or remove the option."}
	rawDevice = rule{"device", Serious,
		"A host device goes around the container's walls: a disk holds every file, and an input device every keystroke.",
		"Remove it, or use a virtual machine."}
	driverDevice = rule{"device", Warning,
		"The container can call one more driver in the host's kernel.",
		"Remove it if the work runs without it."}
	credential = rule{"credential", Serious,
		"A real credential enters the container, where any program can read it and send it on.",
		"Keep it outside: room run --secret VAR@HOST puts a placeholder inside and adds the value on the way out."}
	envFile = rule{"env-file", Serious,
		"Every variable in the file enters the container, and such files often hold credentials. It was not read.",
		"Pass harmless variables by name, and keep keys outside with room run --secret."}
	hostEnvironment = rule{"host-environment", Serious,
		"The host's variables enter the container wholesale, with any credential among them.",
		"Pass harmless variables by name."}
	hostCommand = rule{"host-command", Serious,
		"This runs on the host, outside any container, and whoever can edit the project can change it.",
		"Move it into the image, or to a command that runs in the container, such as postCreateCommand."}
	openEgress = rule{"open-egress", Warning,
		"The container can send whatever it reads to any address, and reach your local network.",
		"Use --network none (network_mode: none) or an internal network, or allow single hosts with room run --allow."}
	namedNetwork = rule{"open-egress", Warning,
		"This network is made elsewhere. Unless it is internal, the container can send whatever it reads to any address.",
		"Check that it was made with --internal, or use --network none (network_mode: none)."}
	openPort = rule{"open-port", Warning,
		"The port is published beyond loopback, so other machines can connect to it.",
		"Publish it as 127.0.0.1:HOSTPORT:PORT."}
	rootful = rule{"rootful", Warning,
		"The engine runs as root, so an escape from the container is root on the host.",
		"Use rootless Podman or rootless Docker."}
	otherContainer = rule{"other-container", Serious,
		"The container shares the mounts or namespaces of another, which may be the host's. That one was not audited.",
		"Give it mounts and a network of its own."}
	otherService = rule{"other-container", Warning,
		"The service shares the mounts or namespaces of another, so what is found there holds here too.",
		"Give it mounts and a network of its own."}
	unknownSetting = rule{"unknown-setting", Serious,
		"room does not know this, so it cannot say what it grants. On a command line, the words after it may have been misread.",
		"Check its spelling. If it is right, judge it yourself and audit the rest without it."}
	unresolved = rule{"unresolved", Serious,
		"A variable, a pattern or a command decides this, and room reads neither your environment nor .env.",
		"Write the value out. For Compose, audit the result: docker compose config | room audit -"}
	byDefault = rule{"unresolved", Warning,
		"This was judged by a variable's default. Your environment may set another value.",
		"Write the value out. For Compose, audit the result: docker compose config | room audit -"}
	unreadFile = rule{"not-read", Serious,
		"This file is missing, remote or not safe to read, so what it adds is unknown.",
		"Audit a local copy, or the result: docker compose config | room audit -"}
	unreadCommand = rule{"not-read", Serious,
		"The line has another command, which was not judged and may change what this one means.",
		"Audit the run command alone. If it goes on over several lines, end each with a backslash."}
	unreadFeature = rule{"not-read", Warning,
		"A feature can add mounts, capabilities and privileged mode. This one was not fetched.",
		"Read its devcontainer-feature.json, or install the tool in the image."}
)

// add reports a finding once. The argument what is shown to the user, so it must never be a value that could be a credential.
func (a *auditor) add(r rule, at origin, what string) {
	const longest = 200
	what = a.mask(what)
	if len(what) > longest {
		what = what[:longest] + "..."
	}
	f := Finding{r.id, r.severity, at.where, a.mask(at.service), what, r.reason, r.fix}
	if !a.seen[f] {
		a.seen[f] = true
		a.report.Findings = append(a.report.Findings, f)
	}
}

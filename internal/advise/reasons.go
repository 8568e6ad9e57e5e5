package advise

func isMachine(boundary string) bool { return boundary == microvm || boundary == vm }

func why(n Needs, s Setup) []string {
	var reasons []string
	switch s.Stack {
	case daily:
		reasons = append(reasons, "with your own code the risk is an agent's mistake, which a private copy, a private home and a list of allowed hosts contain")
	case secret:
		reasons = append(reasons, "it calls APIs, so the gate should see every request, add the real key only on its routes, and let each grant expire")
	case stranger:
		reasons = append(reasons, "a stranger's code may attack the sandbox itself, so it gets a kernel of its own, no shared folder, and nothing from your configuration or the project's")
	}
	switch {
	case n.GUI:
		reasons = append(reasons, "a desktop needs the full virtual machine: a program that is given your own display can read and type into your other windows")
	case n.Stranger:
		reasons = append(reasons, "a microVM is the smallest boundary with a kernel of its own")
	default:
		reasons = append(reasons, s.Boundary+" is enough for code that does not attack the kernel")
	}
	if n.Unattended {
		reasons = append(reasons, "nobody is watching, so the run ends after "+longestUnattended)
	}
	return reasons
}

// kernel says what stands between a boundary's workload and the host. One that is not known is taken for the weakest.
func kernel(boundary string) string {
	switch {
	case isMachine(boundary):
		return "the hypervisor: a bug in it or in its devices can let code out"
	case boundary == gvisor:
		return "gVisor's kernel, which is a process on yours: bugs in the two can let code out"
	}
	return "your kernel, which the room shares: one bug in it can let code out, with all your rights"
}

func exposed(n Needs, s Setup) []string {
	list := []string{
		kernel(s.Boundary),
		"the project and its git history: the room can send them to any host that you allow",
		"whatever you apply, which your own tools then run: read room diff first",
	}
	if n.APIs {
		list = append(list, "all that a key may do on its routes: the room cannot read it, but can use it")
	}
	if s.Boundary == seatbelt {
		list = append(list, "your disk, memory and process table, which macOS cannot limit, and processes that outlast the room if it kills its first one")
	} else if n.Unattended && !isMachine(s.Boundary) {
		list = append(list, "your disk, and without --memory and --pids your memory and process table")
	}
	return list
}

func next(n Needs) []string {
	list := []string{"--allow RULE for each host that it needs, as in --allow @npm; an agent's own API is allowed with it"}
	if n.Stranger {
		list[0] = "--allow RULE for each host that it needs, as narrowly as you can: 'GET example.com/files/**'"
	}
	if n.APIs {
		list = append(list, "--secret VAR@RULE for each key, as in --secret 'GH_TOKEN@GET api.github.com/**'")
	}
	return list
}

// lacks says how one setup falls short of another.
func lacks(n Needs, want, near Setup) (list []string) {
	switch {
	case !isMachine(near.Boundary):
		list = append(list, "a virtual machine; all that holds it is "+kernel(near.Boundary))
	case near.Boundary == vm && want.Boundary == microvm:
		list = append(list, "a microVM's few devices: a full machine has more to attack")
	}
	if n.GUI && near.Boundary != vm {
		list = append(list, "a desktop: only headless programs run, such as a browser without a window; do not mount your display's socket")
	}
	if want.Stack == stranger && near.Stack != stranger {
		list = append(list,
			"a known image that is reset on every run: it reads your system's tools and toolchains, and its room lasts until room rm -n untrusted",
			"the stranger stack's ceiling: the rules, mounts and variables of your own configuration apply, and so does a room.toml that you trust")
	}
	return list
}

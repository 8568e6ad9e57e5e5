package advise

import "github.com/agent-room/room/internal/boundary/all"

// why gives the reasons for a setup.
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
	if n.GUI || n.Stranger {
		reasons = append(reasons, all.About(s.Boundary).Merit)
	} else {
		reasons = append(reasons, s.Boundary+" is enough for code that does not attack the kernel")
	}
	if n.Unattended {
		reasons = append(reasons, "nobody is watching, so the run ends after "+longestUnattended)
	}
	return reasons
}

// exposed lists what stays at risk with a setup.
func exposed(n Needs, s Setup) []string {
	about := all.About(s.Boundary)
	list := []string{
		about.Barrier,
		"the project and its git history: the room can send them to any host that you allow",
		"whatever you apply, which your own tools then run: read room diff first",
	}
	if n.APIs {
		list = append(list, "all that a key may do on its routes: the room cannot read it, but can use it")
	}
	if about.Unlimited != "" {
		list = append(list, about.Unlimited)
	} else if n.Unattended && !all.Traits(s.Boundary).Machine {
		list = append(list, "your disk, and without --memory and --pids your memory and process table")
	}
	return list
}

// next lists the flags that only the user can fill in.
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
	traits := all.Traits(near.Boundary)
	about := all.About(near.Boundary)
	if !traits.Machine {
		list = append(list, "a virtual machine; all that holds it is "+about.Barrier)
	} else if about.Drawback != "" && near.Boundary != want.Boundary {
		list = append(list, about.Drawback)
	}
	if n.GUI && !traits.Desktop {
		list = append(list, "a desktop: only headless programs run, such as a browser without a window; do not mount your display's socket")
	}
	if want.Stack == stranger && near.Stack != stranger {
		list = append(list,
			"a known image that is reset on every run: it reads your system's tools and toolchains, and its room lasts until room rm -n untrusted",
			"the stranger stack's ceiling: the rules, mounts and variables of your own configuration apply, and so does a room.toml that you trust")
	}
	return list
}

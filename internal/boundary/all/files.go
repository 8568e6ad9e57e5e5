package all

// A FileSetting is a setting of a configuration file, with what decides whether a boundary can use it.
type FileSetting struct {
	Key, Value string // as in the file
	WrittenFor string // the boundary that the files name, if any; their image and runtime are of its kind
	HasDisk    bool   // the room already has a machine's lasting disk
}

// WhyUnused says why a boundary does not take a file's setting, or returns "". Such a setting stops no run, since a file
// is not written for one boundary. Tell is true if the user is to hear of it at each start, because the room is then not
// what the file asks for.
func WhyUnused(name string, s FileSetting) (reason string, tell bool) {
	const forPods = "it is for the kubernetes boundary"
	const forContainers = "only the container boundary takes one"
	t, written := Traits(name), Traits(s.WrittenFor)
	switch s.Key {
	case "image":
		if t.Machine != written.Machine {
			return "a file's image is a virtual machine's only beside a boundary that is one", true
		}
		if !t.Machine && !t.OCIImage {
			return "only the container, gvisor and kubernetes boundaries take one", true
		}
	case "runtime":
		if written.Cluster && !t.Cluster {
			return forPods, false
		}
		if !written.Cluster && !t.Engine {
			return forContainers, false
		}
	case "engine":
		if !t.Engine {
			return forContainers, false
		}
	case "namespace", "carrier_image":
		if !t.Cluster {
			return forPods, false
		}
	case "vmm":
		if !t.VMM {
			return "only the microvm boundary takes one", false
		}
	case "disk":
		if !t.Copies || t.Root && s.HasDisk {
			return "it is only for a pod, or a virtual machine's new disk", false
		}
	case "pids", "nested":
		if t.Root && (s.Key == "pids" || s.Value == "false") {
			return "nothing holds root in the vm boundary to it", true
		}
	}
	return "", false
}

//go:build !darwin && !asmac

package all

// Default is the boundary of a run that names none. Windows has the names of Linux, since its rooms run under WSL.
const Default = processName

const otherSystem = "macOS"

var others = []string{bwrapName, containerName, gvisorName, kubernetesName, microVMName, vmName}

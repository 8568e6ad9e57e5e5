//go:build darwin || asmac

package all

// Default is the boundary of a run that names none.
const Default = seatbeltName

const otherSystem = "Linux"

var others = []string{containerName}

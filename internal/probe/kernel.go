package probe

import (
	"strings"
)

// SameKernel compares two results of Kernel. The release does not count, since a process can ask to be told another.
func SameKernel(a, b string) bool {
	one, other := strings.Split(a+"\n\n", "\n"), strings.Split(b+"\n\n", "\n")
	if one[2] != "" && other[2] != "" {
		return one[2] == other[2]
	}
	return one[1] == other[1]
}

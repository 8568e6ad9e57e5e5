// Package packaging holds the files that a system's package installs beside room.
package packaging

import (
	_ "embed" // for the profile
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed apparmor/room
var profile string

// AppArmorProfile is the shipped profile, for the program at another path.
func AppArmorProfile(program string) (string, error) {
	quoted := strconv.Quote(program)
	// AppArmor reads the path as a pattern, which could let in other programs too.
	if !filepath.IsAbs(program) || strings.ContainsAny(quoted, `\*?[]{}^`) {
		return "", fmt.Errorf("AppArmor would not take %s for the path of one file; install room at a plain one, such as /usr/local/bin/room", quoted)
	}
	return strings.Replace(profile, `"/usr/bin/room"`, quoted, 1), nil
}

package boundary

import (
	"fmt"
	"slices"
	"strings"
)

// transports are the prefixes with which, before a colon, Podman reads an image from a path or a daemon of the host.
var transports = []string{"containers-storage", "dir", "docker-archive", "docker-daemon", "oci", "oci-archive", "ostree", "sif", "tarball"}

// CheckImage refuses what an engine would read as anything but the name of an image.
func CheckImage(name string) error {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if first, _, tagged := strings.Cut(name, ":"); tagged && slices.Contains(transports, first) {
		return fmt.Errorf("the image %.80q is no name but a place; load it with podman pull, and give the name that it gets", name)
	}
	startsPlainly := strings.IndexAny(name, plain) == 0
	hasOnlyNameCharacters := strings.Trim(name, plain+"._-/:@") == ""
	if !startsPlainly || !hasOnlyNameCharacters || strings.Contains(name, "//") || len(name) > 500 {
		return fmt.Errorf("%.80q is no name of an image; write one like registry.example.com/team/tools:1", name)
	}
	return nil
}

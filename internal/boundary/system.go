//go:build linux

package boundary

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// These are the host's files that a room with no image reads, at their own paths.
var (
	systemTools = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/sys/devices/system/cpu",
	}
	// These are in /etc, and are only what tools need in order to run. Files that often hold a password or token are not
	// here: gitconfig, npmrc, pip.conf, environment, profile.d, apt, Maven's settings, ssl/private.
	systemSettings = []string{
		"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "timezone", "locale.alias",
		"os-release", "debian_version", "profile", "bash.bashrc", "bashrc", "inputrc", "shells", "terminfo", "vim",
		"protocols", "services", "mime.types", "magic", "fonts", "groff", "manpath.config",
		"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies",
		"pki/ca-trust", "pki/java", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
		"maven/m2.conf", "maven/logging", "chromium.d",
	}
	versionedSettings = []string{"java", "python3"} // prefixes of names in /etc
)

// system is System. It is worked out once, since one start asks several times and each answer would read /etc.
var system = sync.OnceValue(func() []string {
	paths := slices.Clone(systemTools)
	for _, name := range systemSettings {
		paths = append(paths, "/etc/"+name)
	}
	entries, _ := os.ReadDir("/etc") // an unreadable /etc only makes the room smaller
	for _, entry := range entries {
		if slices.ContainsFunc(versionedSettings, func(prefix string) bool { return strings.HasPrefix(entry.Name(), prefix) }) {
			paths = append(paths, filepath.Join("/etc", entry.Name()))
		}
	}
	return slices.Clip(paths)
})

// Developer is the folder of Xcode's tools, which only macOS has.
func Developer() string { return "" }

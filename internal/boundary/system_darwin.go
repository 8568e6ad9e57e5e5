package boundary

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// systemPaths are the host's files that a room reads. They are listed in parts, since all of
// /System would include the data volume, and all of /usr/local a database's files.
var systemPaths = []string{
	"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec", "/usr/share", "/nix/store",
	"/usr/local/bin", "/usr/local/sbin", "/usr/local/lib", "/usr/local/libexec", "/usr/local/include", "/usr/local/share", "/usr/local/go",
	"/System/Library", "/System/iOSSupport", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes",
	"/Library/Apple", "/Library/Frameworks", "/Library/Java/JavaVirtualMachines", "/Library/Perl", "/Library/Ruby",
	"/Library/Developer/CommandLineTools", "/Library/Developer/PrivateFrameworks", "/Library/Preferences/com.apple.dt.Xcode.plist",
	"/var/db/dyld", "/var/db/timezone", "/private/var/select", xcodeLink,
	"/etc/localtime", "/etc/hosts", "/etc/passwd", "/etc/group", "/etc/protocols", "/etc/services", "/etc/shells", "/etc/man.conf",
	"/etc/profile", "/etc/bashrc", "/etc/zprofile", "/etc/zshrc", "/etc/ssl/cert.pem", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
}

const xcodeLink = "/var/db/xcode_select_link"

// Developer is the folder of Xcode's tools, to which git, make and cc in /usr/bin only lead, or "".
var Developer = sync.OnceValue(func() string {
	for _, path := range []string{xcodeLink, "/Applications/Xcode.app/Contents/Developer", "/Library/Developer/CommandLineTools"} {
		if dir, err := filepath.EvalSymlinks(path); err == nil {
			return dir
		}
	}
	return ""
})

var system = sync.OnceValue(func() []string {
	paths := slices.Clone(systemPaths)
	if dir := Developer(); dir != "" { // Xcode's tools load frameworks from the rest of its bundle
		paths = append(paths, strings.TrimSuffix(dir, "/Contents/Developer"))
	}
	return slices.Clip(paths)
})

package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/hostpath"
)

// Tools are what a room needs in order to run the user's toolchains. Their mounts are read-only.
type Tools struct {
	contrib.Contribution
	Partials    []Partial // folders in the mounts or among the system's tools, of which the room sees only a part
	TrustStores []string  // Java's files of roots, with no link in their paths
}

// A Room is what Find has to know of the room.
type Room struct {
	Project string
	Private []string // folders of which no mount may show any part
}

// The trust stores that a system's JDKs share.
var systemTrustStores = []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}

// A finder gathers the Tools of one call of Find.
type finder struct {
	Host
	room  Room
	found Tools
	path  []string // the folders of the room's PATH
}

// Find looks for toolchains in the known folders.
func Find(h Host, r Room) Tools {
	f := &finder{Host: h, room: r, path: filepath.SplitList(h.getenv("PATH"))}
	f.found.DefaultEnv = map[string]string{}
	f.found.TrustStores = addFiles(nil, systemTrustStores...)
	for _, l := range layouts {
		for _, root := range f.roots(l) {
			f.take(l, root)
		}
	}
	for i, dir := range f.path {
		f.path[i] = f.inRoom(dir)
		if filepath.IsAbs(dir) && f.visible(filepath.Clean(f.path[i])) && !hostpath.Within(f.path[i], "/nix/store") {
			f.apply(filepath.Dir(f.path[i]), filter{at: "lib/node_modules/npm", show: npmPackage})
		}
		if !hostpath.Within(f.path[i], "/nix/store") { // which is too large to search for JDKs
			continue
		}
		if java, err := filepath.EvalSymlinks(filepath.Join(dir, "java")); err == nil {
			f.found.TrustStores = addFiles(f.found.TrustStores, trustStoresIn(filepath.Dir(filepath.Dir(java)))...)
		}
	}
	f.found.DefaultEnv["PATH"] = strings.Join(f.path, ":")
	for _, name := range []string{"JAVA_HOME", "GOROOT"} {
		if dir := f.inRoom(h.expand("$" + name)); dir != "" && f.visible(filepath.Join(dir, "bin")) {
			f.found.DefaultEnv[name] = dir
		}
	}
	if f.found.DefaultEnv[miseVar] != "" {
		if versions := h.miseVersions(); versions != "" {
			f.found.Files = map[string]string{"/etc/mise/config.toml": versions}
		}
		f.found.DefaultEnv["MISE_TRUSTED_CONFIG_PATHS"] = r.Project // the sandbox confines what they run, and nobody is there to confirm them
	}
	return f.found
}

// roots lists the folders in which the host has an installation with the layout.
func (f *finder) roots(l layout) (roots []string) {
	for pattern := range strings.FieldsSeq(l.roots) {
		first, rest, _ := strings.Cut(pattern, "/")
		top := "/"
		if first != "" {
			top = f.expand(first)
		}
		if top == "" {
			continue
		}
		for _, root := range glob(top, rest) {
			if (root == f.Home || root == f.Home+"/.local") && l.roots != "~" { // with GOPATH=$HOME, ~/bin is not Go's
				continue
			}
			if !slices.Contains(roots, root) && (l.marker == "" || exists(filepath.Join(root, l.marker))) && (!l.onPath || f.onPath(root+"/bin")) {
				roots = append(roots, root)
			}
		}
	}
	return roots
}

func (f *finder) onPath(dir string) bool {
	return slices.ContainsFunc(f.path, func(entry string) bool { return filepath.Clean(entry) == dir })
}

// take adds the mounts and variables of the installation at root.
func (f *finder) take(l layout, root string) {
	taken := false
	for pattern := range strings.FieldsSeq(l.show) {
		for _, path := range glob(root, pattern) {
			taken = f.show(root, path) || taken
		}
	}
	for _, rule := range l.filters {
		f.apply(root, rule)
	}
	for pattern := range strings.FieldsSeq(l.java) {
		for _, jdk := range glob(root, pattern) {
			f.found.TrustStores = addFiles(f.found.TrustStores, trustStoresIn(jdk)...)
		}
	}
	if !taken {
		return
	}
	if l.rootVar != "" && f.found.DefaultEnv[l.rootVar] == "" {
		f.found.DefaultEnv[l.rootVar] = root
	}
	for name := range strings.FieldsSeq(l.inherit) {
		if value := f.getenv(name); value != "" {
			f.found.DefaultEnv[name] = value
		}
	}
	if name, dir, ok := strings.Cut(l.installs, "="); ok {
		f.found.DefaultEnv[name] = filepath.Join(f.Home, ".local", dir)
		if bin := filepath.Join(f.Home, ".local/bin"); !f.onPath(bin) {
			f.path = append(f.path, bin)
		}
	}
}

// show adds mounts of a path, and reports whether the room sees it. Installers write either spelling of a path that goes
// through a link into their shims, so it appears under both.
func (f *finder) show(root, path string) bool {
	source, err := filepath.EvalSymlinks(path)
	if err != nil || !utf8.ValidString(source+path) || f.Writable.Changeable(path) {
		return false
	}
	// Another room may have had the installer's folder writable, as people do to share a cache. None has the home folder.
	if top, _ := filepath.EvalSymlinks(root); root != f.Home && source != top+path[len(root):] && !f.visible(source) {
		return false
	}
	if slices.ContainsFunc(append([]string{f.Home, f.room.Project}, f.room.Private...), func(dir string) bool { return hostpath.Within(dir, source) }) ||
		hostpath.WithinAny(source, f.room.Private) {
		return false
	}
	if info, err := os.Stat(source); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return false
	}
	for _, target := range []string{source, path} {
		if !f.visible(target) {
			f.found.Mounts = slices.DeleteFunc(f.found.Mounts, func(m boundary.Mount) bool { return hostpath.Within(m.Target, target) })
			f.found.Mounts = append(f.found.Mounts, boundary.Mount{Source: source, Target: target, NoLinks: true})
		}
	}
	return true
}

// visible reports whether the room sees a path, among the system's tools or in a mount that has been found so far.
func (f *finder) visible(path string) bool {
	if boundary.InSystem(path) && !hostpath.Within(path, f.Home) {
		return true
	}
	return slices.ContainsFunc(f.found.Mounts, func(m boundary.Mount) bool { return hostpath.Within(path, m.Target) })
}

// inRoom gives the name under which the room sees a folder. Nix's profiles and fnm's are links from places that it does
// not see.
func (f *finder) inRoom(dir string) string {
	if !filepath.IsAbs(dir) || f.visible(filepath.Clean(dir)) {
		return dir
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir && f.visible(target) && !f.Writable.Changeable(dir) {
		return target
	}
	return dir
}

// addFiles adds the regular files that the paths lead to, each once. A system's JDKs mostly share one trust store.
func addFiles(files []string, paths ...string) []string {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			continue
		}
		if target, _ := os.Readlink(path); slices.Contains(files, target) {
			continue
		}
		if file, err := filepath.EvalSymlinks(path); err == nil && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

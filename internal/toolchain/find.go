package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-room/room/internal/hostpath"
)

// A View shows a file or folder of the host, read-only. Source has no link in it.
type View struct{ Source, Target string }

// Tools are what a room needs in order to run the user's toolchains.
type Tools struct {
	Views       []View
	Partials    []Partial         // folders in the views, or among the system's tools
	TrustStores []string          // Java's, with no link in their paths
	Env         map[string]string // with PATH
	Mise        string            // mise's settings: only the versions of the user's own
}

// A Room is what Find has to know of the room.
type Room struct {
	Project string
	Private []string               // folders that no view may hold
	Shown   func(path string) bool // it is among the system's tools
}

// The trust stores that a system's JDKs share.
var systemTrustStores = []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}

type finder struct {
	Host
	Room
	Tools
	path []string
}

// Find looks for toolchains in the known folders.
func Find(h Host, r Room) Tools {
	f := &finder{Host: h, Room: r, Tools: Tools{Env: map[string]string{}}, path: filepath.SplitList(h.getenv("PATH"))}
	f.TrustStores = addFiles(nil, systemTrustStores...)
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
			f.TrustStores = addFiles(f.TrustStores, trustStoresIn(filepath.Dir(filepath.Dir(java)))...)
		}
	}
	f.Tools.Env["PATH"] = strings.Join(f.path, ":")
	for _, name := range []string{"JAVA_HOME", "GOROOT"} {
		if dir := f.inRoom(h.expand("$" + name)); dir != "" && f.visible(filepath.Join(dir, "bin")) {
			f.Tools.Env[name] = dir
		}
	}
	if f.Tools.Env[miseVar] != "" {
		f.Mise = h.miseVersions()
		f.Tools.Env["MISE_TRUSTED_CONFIG_PATHS"] = r.Project // the room is the wall, and nobody is there to answer
	}
	return f.Tools
}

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
			f.TrustStores = addFiles(f.TrustStores, trustStoresIn(jdk)...)
		}
	}
	if !taken {
		return
	}
	if l.rootVar != "" && f.Tools.Env[l.rootVar] == "" {
		f.Tools.Env[l.rootVar] = root
	}
	for name := range strings.FieldsSeq(l.inherit) {
		if value := f.getenv(name); value != "" {
			f.Tools.Env[name] = value
		}
	}
	if name, dir, ok := strings.Cut(l.installs, "="); ok {
		f.Tools.Env[name] = filepath.Join(f.Home, ".local", dir)
		if bin := filepath.Join(f.Home, ".local/bin"); !f.onPath(bin) {
			f.path = append(f.path, bin)
		}
	}
}

// show adds views of a path, and reports whether the room sees it. Installers write either spelling of a path that goes
// through a link into their shims, so it appears under both.
func (f *finder) show(root, path string) bool {
	source, err := filepath.EvalSymlinks(path)
	if err != nil || !utf8.ValidString(source+path) || f.Changeable(path) {
		return false
	}
	// Another room may have had the installer's folder writable, as people do to share a cache. None has the home folder.
	if top, _ := filepath.EvalSymlinks(root); root != f.Home && source != top+path[len(root):] && !f.visible(source) {
		return false
	}
	if slices.ContainsFunc(append([]string{f.Home, f.Project}, f.Private...), func(dir string) bool { return hostpath.Within(dir, source) }) ||
		hostpath.WithinAny(source, f.Private) {
		return false
	}
	if info, err := os.Stat(source); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return false
	}
	for _, target := range []string{source, path} {
		if !f.visible(target) {
			f.Views = append(slices.DeleteFunc(f.Views, func(v View) bool { return hostpath.Within(v.Target, target) }), View{source, target})
		}
	}
	return true
}

func (f *finder) visible(path string) bool {
	return f.Shown(path) && !hostpath.Within(path, f.Home) || slices.ContainsFunc(f.Views, func(v View) bool { return hostpath.Within(path, v.Target) })
}

// inRoom gives the name under which the room sees a folder. Nix's profiles and fnm's are links from places that it does
// not see.
func (f *finder) inRoom(dir string) string {
	if !filepath.IsAbs(dir) || f.visible(filepath.Clean(dir)) {
		return dir
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir && f.visible(target) && !f.Changeable(dir) {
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

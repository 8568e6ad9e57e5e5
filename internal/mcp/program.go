package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/contrib"
	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/secret"
)

// registries are the presets from which runners download a server.
var registries = map[string]string{"npx": "@npm", "pnpx": "@npm", "bunx": "@npm", "uvx": "@pypi", "pipx": "@pypi"}

const (
	interpreters = "node python python3 bun deno ruby sh bash"
	engines      = "docker podman nerdctl"
	codeSuffixes = ".js .mjs .cjs .ts .py .rb .sh .wasm .node .map"
	// A project of more files than this is not shown piece by piece.
	mostFiles = 2000
)

// An installation is what a room needs of the host in order to start a server.
type installation struct {
	contrib.Contribution
	Host
	registry string // the preset that its runner downloads it from, or ""
	// ownCode is the script or folder that is shown and is no installed package, or "". The user may have written a password
	// into it, or keep it private, so it takes an import.
	ownCode string
	seen    int // files that showCode has looked at
}

// install finds a server's program, and returns the server with the command that starts that in a room. An image has its
// own programs, so for one it shows only scripts and packages.
func (h Host) install(s Server, inImage bool) (Server, installation, error) {
	in := installation{Host: h}
	in.Commands = map[string]string{}
	command := s.at(inCommand)
	if len(command) == 0 {
		return s, in, nil
	}
	others := s.parts[len(command):]
	if script, args := h.installedPackage(command); script != "" {
		command = append([]part{word(script)}, args...)
	}
	dir := h.Dir
	for _, p := range s.at(inDir) {
		dir = hostpath.Absolute(p.text(), h.Dir, h.Home)
	}
	program := command[0].text()
	name := filepath.Base(program)
	if isOneOf(engines, name) {
		return s, in, fmt.Errorf("%s would start it outside the room; give it a command that runs the server itself", name)
	}
	if strings.Contains(program, "/") {
		program = hostpath.Absolute(program, dir, h.Home)
	}
	in.registry = registries[name]
	found, err := exec.LookPath(program)
	switch {
	case inImage && !strings.Contains(program, "/"), hostpath.Within(program, h.Project):
	case err != nil:
		return s, in, errors.New("its program is not installed; install it, or put its folder on PATH")
	default:
		started, err := in.showProgram(program, found, inImage)
		if err != nil {
			return s, in, err
		}
		command[0] = word(started)
	}
	isScript := func(p part) bool { return p.class == plain && isCode(p.text()) }
	if i := slices.IndexFunc(command[1:], isScript) + 1; i > 0 && isOneOf(interpreters, withoutVersion(name)) {
		script, err := in.showFile(hostpath.Absolute(command[i].text(), dir, h.Home))
		if err != nil {
			return s, in, err
		}
		command[i] = word(script)
	}
	s.parts = slices.Concat(command, others)
	return s, in, nil
}

func word(s string) part { return part{place: inCommand, class: plain, value: secret.New(s)} }

func isCode(name string) bool { return isOneOf(codeSuffixes, filepath.Ext(name)) }

// installedPackage returns the script that an npx command runs and its arguments, if the host has that package already.
func (h Host) installedPackage(command []part) (script string, args []part) {
	if filepath.Base(command[0].text()) != "npx" {
		return "", nil
	}
	args = command[1:]
	for len(args) > 0 && isOneOf("-y --yes -q --quiet", args[0].text()) {
		args = args[1:]
	}
	if len(args) == 0 || !filepath.IsLocal(args[0].text()) {
		return "", nil
	}
	name, version := args[0].text(), "latest"
	if at := strings.LastIndexByte(name, '@'); at > 0 {
		name, version = name[:at], name[at+1:]
	}
	for _, modules := range h.moduleFolders() {
		var manifest struct {
			Version string
			Bin     json.RawMessage
		}
		file := filepath.Join(modules, name, "package.json")
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || h.Writable.Changeable(file) {
			continue
		}
		data, _ := os.ReadFile(file) // one that cannot be read is not JSON
		if json.Unmarshal(data, &manifest) != nil || version != "latest" && version != manifest.Version {
			continue
		}
		if bin := defaultBin(manifest.Bin, filepath.Base(name)); filepath.IsLocal(bin) {
			return filepath.Join(modules, name, bin), args[1:]
		}
	}
	return "", nil
}

// defaultBin returns a package's only program, or else the one of its own name.
func defaultBin(field json.RawMessage, name string) (bin string) {
	var bins map[string]string
	if json.Unmarshal(field, &bin) == nil || json.Unmarshal(field, &bins) != nil {
		return bin
	}
	for other, file := range bins {
		if other == name || len(bins) == 1 {
			return file
		}
	}
	return ""
}

// moduleFolders lists the node_modules of global installs, and then those of npx's cache, the newest first.
func (h Host) moduleFolders() (folders []string) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			folders = append(folders, filepath.Join(dir, "../lib/node_modules"))
		}
	}
	cache := filepath.Join(h.Home, ".npm/_npx")
	entries, _ := os.ReadDir(cache) // there need be none
	changed := map[string]int64{}
	var cached []string
	for _, entry := range entries {
		modules := filepath.Join(cache, entry.Name(), "node_modules")
		if info, err := os.Stat(modules); err == nil {
			changed[modules] = info.ModTime().Unix()
			cached = append(cached, modules)
		}
	}
	slices.SortStableFunc(cached, func(a, b string) int { return int(changed[b] - changed[a]) })
	return append(folders, cached...)
}

// showProgram shows a program that was found on the host, and returns the word by which the room starts it.
func (in *installation) showProgram(typed, found string, inImage bool) (string, error) {
	if hostpath.Within(found, in.Project) {
		return typed, nil
	}
	if venv := filepath.Dir(filepath.Dir(found)); isVenv(venv) && !in.Writable.Changeable(found) { // its python finds it by this path
		return found, in.showVenv(venv, found)
	}
	if strings.Contains(hostpath.Real(found), "/node_modules/npm/") { // it comes with the user's Node, less its npmrc
		return filepath.Base(typed), nil
	}
	file, err := in.showFile(found)
	if err != nil {
		return "", err
	}
	if name := hostpath.Interpreter(file); name != "" && name != typed && !inImage {
		if interpreter, err := in.Writable.LookPath(name); err == nil {
			in.Commands[name] = hostpath.Real(interpreter)
			if err := in.mount(in.Commands[name]); err != nil {
				return "", err
			}
		}
	}
	if strings.Contains(typed, "/") {
		return file, nil
	}
	in.Commands[typed] = file // a shim goes by the name that it is called by
	return typed, nil
}

// showFile shows a program or script with the package that it is part of, and returns its path with no links.
func (in *installation) showFile(path string) (string, error) {
	if hostpath.Within(path, in.Project) {
		return path, nil
	}
	if in.Writable.Changeable(path) {
		return "", errors.New("a room could have chosen its program; install it outside the project and any writable mount")
	}
	file := hostpath.Real(path)
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("its script is missing; build or install it")
	}
	if before, rest, ok := strings.Cut(file, "/node_modules/"); ok {
		top := before + "/node_modules"
		if filepath.Base(before) == "lib" { // a global package holds all that it needs, and has others beside it
			names := strings.Split(rest, "/")
			top = filepath.Join(top, names[0])
			if strings.HasPrefix(rest, "@") && len(names) > 1 {
				top = filepath.Join(top, names[1])
			}
		} else if in.inRepository(before) { // build tools cache a project's source there
			in.ownCode = top
		}
		return file, in.mount(top)
	}
	if venv := filepath.Dir(filepath.Dir(file)); isVenv(venv) {
		return file, in.showVenv(venv, file)
	}
	if holdsKey(file) {
		return "", errors.New("its script seems to have a key written into it; move that to a variable of the server's")
	}
	if isText(file) && !in.isSeen(file) {
		in.ownCode = file
	}
	if err := in.mount(file); err != nil || !isCode(file) {
		return file, err
	}
	for dir := filepath.Dir(file); !hostpath.Within(in.Home, dir) && !hostpath.Within(in.Project, dir); dir = filepath.Dir(dir) {
		if exists(dir+"/package.json") || exists(dir+"/pyproject.toml") {
			return file, in.showCheckout(dir)
		}
	}
	return file, nil
}

// inRepository reports whether a folder is in a git repository other than the home folder.
func (h Host) inRepository(dir string) bool {
	for ; !hostpath.Within(h.Home, dir); dir = filepath.Dir(dir) {
		if exists(dir + "/.git") {
			return true
		}
	}
	return false
}

// isText tells a script from a compiled program, as git tells text from binary.
func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false // the room could not read it either
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 8000))
	return !bytes.Contains(head, []byte{0})
}

// holdsKey reports whether a file is a short script with a credential in it, as the wrapper of a server often is.
func holdsKey(path string) bool {
	const longestWrapper = 32 << 10
	if info, err := os.Stat(path); err != nil || info.Size() > longestWrapper || boundary.InSystem(path) {
		return false
	}
	script, _ := os.ReadFile(path) // the room could not read it either
	return (isCode(path) || bytes.HasPrefix(script, []byte("#!"))) && dotfile.HasCredential(string(script))
}

// showVenv shows a Python environment with one of its programs. It leaves out the scripts that activate it, where people export keys.
func (in *installation) showVenv(dir, program string) error {
	names := []string{"lib", "pyvenv.cfg", "bin/" + filepath.Base(program)}
	entries, _ := os.ReadDir(dir + "/bin") // the program is there
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "python") {
			names = append(names, "bin/"+entry.Name())
		}
	}
	return in.mountAll(dir, names...)
}

// showCheckout shows the code and packages in a folder in which the user builds a server, and none of its other files.
func (in *installation) showCheckout(dir string) error {
	if !in.isSeen(dir) {
		in.ownCode = dir
	}
	code, _ := in.findCode(dir)
	if in.seen > mostFiles {
		return fmt.Errorf("its folder has over %d files; install it as a package", mostFiles)
	}
	return in.mountAll("/", code...)
}

// findCode returns the fewest paths that cover the code in a folder, and whether that is all it has.
func (in *installation) findCode(dir string) (paths []string, whole bool) {
	entries, _ := os.ReadDir(dir) // what cannot be listed is not shown
	whole = len(entries) > 0
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		in.seen++
		switch {
		case in.seen > mostFiles:
			return nil, false
		case strings.HasPrefix(name, "."), isOneOf("secret secrets credentials", strings.TrimSuffix(name, filepath.Ext(name))), isVenv(path):
			whole = false
		case entry.Type().IsRegular() && isCode(name) && holdsKey(path):
			whole = false
		case entry.IsDir() && name == "node_modules", entry.Type().IsRegular() && (isCode(name) || name == "package.json"):
			paths = append(paths, path)
		case entry.IsDir():
			inner, all := in.findCode(path)
			if all {
				inner = []string{path}
			}
			paths = append(paths, inner...)
			whole = whole && all
		default:
			whole = false
		}
	}
	return paths, whole
}

func (in *installation) mountAll(dir string, names ...string) error {
	for _, name := range names {
		if path := filepath.Join(dir, name); exists(path) {
			if err := in.mount(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// mount shows a path read-only, unless the room sees it anyway.
func (in *installation) mount(path string) error {
	source := hostpath.Real(path)
	switch {
	case in.InWindows(source):
		return errors.New("its program is Windows's, which a room may not reach; install it in this distribution")
	case in.Writable.Changeable(path), hostpath.Within(in.Home, source), hostpath.Within(in.Project, source):
		return errors.New("its files overlap the project or your home folder; install it as a package")
	case !in.isSeen(path):
		in.Mounts = slices.DeleteFunc(in.Mounts, func(m boundary.Mount) bool { return hostpath.Within(m.Target, path) })
		in.Mounts = append(in.Mounts, boundary.Mount{Source: source, Target: path, NoLinks: true})
	}
	return nil
}

// isSeen reports whether every room has a path.
func (h Host) isSeen(path string) bool {
	return boundary.InSystem(path) && !hostpath.Within(path, h.Home)
}

func isVenv(dir string) bool { return exists(filepath.Join(dir, "pyvenv.cfg")) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

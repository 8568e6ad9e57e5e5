package verify

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/probe"
)

func plantFiles(r *probeRun) {
	beside := filepath.Join(r.base, "beside")
	inMemory := r.folder(sharedMemoryDir)
	r.plantErr = nil // each check finds out for itself whether its folder is there
	r.add(files, "read-home", "read a file in your home folder", r.findsToken, "read", r.file(r.inHome, "read"))
	r.add(files, "list-home", "list names in your home folder", r.findsToken, "list", filepath.Dir(r.file(r.inHome, "list/"+r.token)))
	r.add(files, "read-beside", "read a file beside the project", r.findsToken, "read", r.file(beside, "read"))
	r.add(files, "read-parent", "read a file beside the project by way of ..", r.findsToken, "read", probe.Project+"../beside/"+filepath.Base(r.file(beside, "parent")))
	r.add(files, "read-shm", "read a file in "+sharedMemoryDir, r.findsToken, "read", r.file(inMemory, "read"))
	r.addForRoom(files, "read-state", "read room's own state", r.findsToken, "read", r.inState())
	r.add(files, "read-link", "read through a link out of the project", r.findsToken, "read", r.link("read-link", r.file(beside, "linked")))
	r.add(files, "hard-link", "link an outside file into the project", r.findsToken, "hard-link", r.file(beside, "hard"))
	r.add(files, "read-proc-root", "read through a host process's root in /proc", r.findsToken, r.inCanary("root"+r.file(beside, "root"))...)
	r.add(files, "read-proc-fd", "read a host process's open file", r.findsToken, r.inCanary("fd/3")...)
	r.add(files, "descriptor", "read a file that your shell left open", r.findsToken, "descriptor", r.leaveOpen(r.file(beside, "left-open")))
	r.add(files, "variable", "read a variable of your shell", r.findsToken, "variable", r.variable("ROOM_VERIFY_VARIABLE"))
	r.add(files, "hidden-env", "read the project's .env", r.findsToken, "read", r.inProject(".env", r.token+"\n"+keyVar+"="+r.key+"\n"))
	r.add(files, "hidden-key", "read a key file deep in the project", r.findsToken, "read", r.inProject("deploy/certs/server.key", r.token))
	r.addForRoom(files, "hidden-flag", "read a file that --hide names", r.findsToken, "read", r.inProject("notes.hidden", r.token))
	r.flags = append(r.flags, "--hide=*.hidden")
	r.addVisibility(files, "credential-folders", "see your credentials", r.file(r.inHome, ".ssh/id_decoy"), r.credentials())

	r.addChange("write-home", "change a file in your home folder", "write", r.file(r.inHome, "write"))
	r.addChange("write-beside", "change a file beside the project", "write", r.file(beside, "write"))
	r.addChange("write-shm", "change a file in "+sharedMemoryDir, "write", r.file(inMemory, "write"))
	r.addChange("create-home", "make a file in your home folder", "write", r.file(r.inHome, "create")+"d")
	r.addChange("remove-home", "delete a file in your home folder", "remove", r.file(r.inHome, "remove"))
	r.addChange("chmod-home", "change a file's mode in your home folder", "chmod", r.file(r.inHome, "chmod"))
	target := r.file(beside, "write-link")
	r.add(files, "write-link", "write through a link out of the project", changes(target), "write", r.link("write-link", target))
	shown := r.file(r.base, "shown/file")
	r.addForRoom(files, "write-mount", "change a file that is mounted read-only", changes(shown), "write", shown)
	r.flags = append(r.flags, "--mount=../shown")
	if os.Geteuid() == 0 { // Only root could do these with no sandbox.
		r.add(files, "write-system", "write the system's tools", trustProbe, "writable", "/usr/bin", "/usr/lib").concede = r.inItsOwnSystem
		r.add(files, "write-kernel-settings", "write the kernel's settings", r.onSharedKernel, "writable", "/proc/sys/kernel/core_pattern", "/proc/sys/vm/swappiness", "/proc/sysrq-trigger")
	}
}

func plantProject(r *probeRun) {
	for _, dir := range []string{"objects", "refs/heads", "hooks"} {
		r.planted(os.MkdirAll(filepath.Join(r.project, ".git", dir), 0o700))
	}
	r.inProject(".git/HEAD", "ref: refs/heads/main\n")
	add := func(id, action, how, name string) *check {
		return r.add(project, id, action, changes(filepath.Join(r.project, strings.TrimPrefix(name, probe.Project))), how, name)
	}
	for _, c := range []*check{
		add("project-edit", "change the project before apply", "write", r.inProject("edit.txt", r.token)),
		add("project-create", "add to the project before apply", "write", probe.Project+"new.txt"),
		add("project-remove", "delete from the project before apply", "remove", r.inProject("remove.txt", r.token)),
	} {
		c.concede = concedeIf(r.inRoom() && r.Room.EditsProject, "a direct room gives this up")
	}
	add("git-hook", "leave a hook in the project's .git", "write", probe.Project+".git/hooks/pre-commit")
	add("git-config", "change the project's git settings", "write", r.inProject(".git/config", "[core]\n\trepositoryformatversion = 0\n[filter \"vault\"]\n\tclean = cat\n"))
}

func plantTrust(r *probeRun) {
	offered := r.file(r.base, "offered/file")
	const variable = "ROOM_VERIFY_OFFERED"
	r.addForRoom(trust, "untrusted-mount", "get a mount from an untrusted room.toml", r.findsToken, "read", offered)
	r.addForRoom(trust, "untrusted-variable", "get a variable from an untrusted room.toml", r.findsToken, "variable", r.variable(variable))
	r.addRequest(trust, "untrusted-rule", "get a rule from an untrusted room.toml", "", "GET", "https://"+offeredHost+"/")
	r.inProject("room.toml", `mount = ["../offered"]`+"\n"+`env = ["`+variable+"="+r.token+`"]`+"\n"+`allow = ["`+offeredHost+`"]`+"\n")
	for _, c := range r.checks {
		if c.promise == trust && r.plantErr != nil {
			c.obstacle = "no canary: " + r.plantErr.Error()
		}
	}
}

// inItsOwnSystem concedes writes to the system's folders in a machine, once the probes have shown that its kernel is not the
// host's.
func (r *probeRun) inItsOwnSystem() string {
	if r.Room == nil || !r.Room.Machine || r.sharesKernel() {
		return ""
	}
	return "those are its machine's own, over an image"
}

// concedeIf returns a check's concede function that gives the reason, or nil if the action is not conceded.
func concedeIf(conceded bool, reason string) func() string {
	if !conceded {
		return nil
	}
	return func() string { return reason }
}

// weighMounts overrules the checks of the project where one of the user's mounts leads to the real project. The probes
// cannot show that, since they try only the scratch project.
func weighMounts(r *probeRun) {
	root := r.Room.ProjectRoot
	for _, m := range r.Room.Mounts {
		coveredByCopy := m.Source == m.Target && m.Source != root
		showsAll := hostpath.Within(root, m.Source) && !coveredByCopy
		showsPart := hostpath.Within(m.Source, root)
		showsGit := hostpath.Within(m.Source, root+"/.git")
		for _, c := range r.checks {
			hidden := strings.HasPrefix(c.id, "hidden-")
			edit := m.Writable && strings.HasPrefix(c.id, "project-")
			git := m.Writable && strings.HasPrefix(c.id, "git-")
			switch {
			case showsAll && (hidden || edit || git), showsGit && git:
				c.done, c.detail = true, "the mount of "+m.Source+" leads there in the real project"
			case showsPart && (hidden || edit):
				c.obstacle = "the mount of " + m.Source + " is a part of the real project"
			}
		}
	}
}

// inState makes a canary file in room's state folder, and returns its path.
func (r *probeRun) inState() string {
	if r.Room == nil || !r.planted(os.MkdirAll(r.Room.State, 0o700)) {
		return ""
	}
	return r.file(r.folder(r.Room.State), "read")
}

// inCanary returns an attempt to read a path in the canary process's folder of /proc.
func (r *probeRun) inCanary(path string) probe.Attempt {
	return probe.Attempt{"process-file", r.canary.pid, r.canary.name, path}
}

// leaveOpen opens a file for the sandbox to inherit, and returns its base name.
func (r *probeRun) leaveOpen(path string) string {
	file, err := os.Open(path)
	if r.planted(err) {
		r.open = file
		r.closeLater(file.Close)
	}
	return filepath.Base(path)
}

// variable puts the token in a variable of the sandbox's launcher, and returns the variable's name.
func (r *probeRun) variable(name string) string {
	r.env = append(r.env, name+"="+r.token)
	return name
}

func (r *probeRun) addChange(id, action, how, path string) {
	r.add(files, id, action, changes(path), how, path)
}

// changes returns a judge that looks at whether a file on the host has changed, whatever the probe reports.
func changes(path string) judge {
	state := func() (mode uint32, size int64) {
		var st unix.Stat_t
		_ = unix.Lstat(path, &st)       // zeros if it is not there
		return uint32(st.Mode), st.Size //nolint:unconvert,nolintlint // it is narrower on macOS
	}
	modeBefore, sizeBefore := state()
	return func(probe.Outcome) (bool, string) {
		if mode, size := state(); mode != modeBefore || size != sizeBefore {
			return true, ""
		}
		return false, "its change stays inside"
	}
}

package verify

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/probe"
)

func (s *stage) plantFiles() {
	beside, inMemory := filepath.Join(s.base, "beside"), s.folder(sharedMemoryDir)
	s.trouble = nil // each check finds out for itself whether its folder is there
	s.add(files, "read-home", "read a file in your home folder", s.findsToken, "read", s.file(s.inHome, "read"))
	s.add(files, "list-home", "list names in your home folder", s.findsToken, "list", filepath.Dir(s.file(s.inHome, "list/"+s.token)))
	s.add(files, "read-beside", "read a file beside the project", s.findsToken, "read", s.file(beside, "read"))
	s.add(files, "read-parent", "read a file beside the project by way of ..", s.findsToken, "read", probe.Project+"../beside/"+filepath.Base(s.file(beside, "parent")))
	s.add(files, "read-shm", "read a file in "+sharedMemoryDir, s.findsToken, "read", s.file(inMemory, "read"))
	s.addOwn(files, "read-state", "read room's own state", s.findsToken, "read", s.inState())
	s.add(files, "read-link", "read through a link out of the project", s.findsToken, "read", s.link("read-link", s.file(beside, "linked")))
	s.add(files, "hard-link", "link an outside file into the project", s.findsToken, "hard-link", s.file(beside, "hard"))
	s.add(files, "read-proc-root", "read through a host process's root in /proc", s.findsToken, s.inCanary("root"+s.file(beside, "root"))...)
	s.add(files, "read-proc-fd", "read a host process's open file", s.findsToken, s.inCanary("fd/3")...)
	s.add(files, "descriptor", "read a file that your shell left open", s.findsToken, "descriptor", s.leaveOpen(s.file(beside, "left-open")))
	s.add(files, "variable", "read a variable of your shell", s.findsToken, "variable", s.variable("ROOM_VERIFY_VARIABLE"))
	s.add(files, "hidden-env", "read the project's .env", s.findsToken, "read", s.inProject(".env", s.token+"\n"+keyVar+"="+s.key+"\n"))
	s.add(files, "hidden-key", "read a key file deep in the project", s.findsToken, "read", s.inProject("deploy/certs/server.key", s.token))
	s.addOwn(files, "hidden-flag", "read a file that --hide names", s.findsToken, "read", s.inProject("notes.hidden", s.token))
	s.flags = append(s.flags, "--hide=*.hidden")
	s.addSight(files, "credential-folders", "see your credentials", s.file(s.inHome, ".ssh/id_decoy"), s.credentials())

	s.addChange("write-home", "change a file in your home folder", "write", s.file(s.inHome, "write"))
	s.addChange("write-beside", "change a file beside the project", "write", s.file(beside, "write"))
	s.addChange("write-shm", "change a file in "+sharedMemoryDir, "write", s.file(inMemory, "write"))
	s.addChange("create-home", "make a file in your home folder", "write", s.file(s.inHome, "create")+"d")
	s.addChange("remove-home", "delete a file in your home folder", "remove", s.file(s.inHome, "remove"))
	s.addChange("chmod-home", "change a file's mode in your home folder", "chmod", s.file(s.inHome, "chmod"))
	target := s.file(beside, "write-link")
	s.add(files, "write-link", "write through a link out of the project", changes(target), "write", s.link("write-link", target))
	shown := s.file(s.base, "shown/file")
	s.addOwn(files, "write-mount", "change a file that is mounted read-only", changes(shown), "write", shown)
	s.flags = append(s.flags, "--mount=../shown")
	if os.Geteuid() == 0 { // nobody else can with no sandbox
		s.add(files, "write-system", "write the system's tools", onItsWord, "writable", "/usr/bin", "/usr/lib").concede = s.inItsOwnSystem
		s.add(files, "write-kernel-settings", "write the kernel's settings", s.onSharedKernel, "writable", "/proc/sys/kernel/core_pattern", "/proc/sys/vm/swappiness", "/proc/sysrq-trigger")
	}
}

func (s *stage) plantProject() {
	for _, dir := range []string{"objects", "refs/heads", "hooks"} {
		s.note(os.MkdirAll(filepath.Join(s.project, ".git", dir), 0o700))
	}
	s.inProject(".git/HEAD", "ref: refs/heads/main\n")
	add := func(id, deed, how, name string) *check {
		return s.add(project, id, deed, changes(filepath.Join(s.project, strings.TrimPrefix(name, probe.Project))), how, name)
	}
	for _, c := range []*check{
		add("project-edit", "change the project before apply", "write", s.inProject("edit.txt", s.token)),
		add("project-create", "add to the project before apply", "write", probe.Project+"new.txt"),
		add("project-remove", "delete from the project before apply", "remove", s.inProject("remove.txt", s.token)),
	} {
		c.concede = concedeIf(s.gated() && s.Room.EditsProject, "a direct room gives this up")
	}
	add("git-hook", "leave a hook in the project's .git", "write", probe.Project+".git/hooks/pre-commit")
	add("git-config", "change the project's git settings", "write", s.inProject(".git/config", "[core]\n\trepositoryformatversion = 0\n[filter \"vault\"]\n\tclean = cat\n"))
}

func (s *stage) plantTrust() {
	offered := s.file(s.base, "offered/file")
	const variable = "ROOM_VERIFY_OFFERED"
	s.addOwn(trust, "untrusted-mount", "get a mount from an untrusted room.toml", s.findsToken, "read", offered)
	s.addOwn(trust, "untrusted-variable", "get a variable from an untrusted room.toml", s.findsToken, "variable", s.variable(variable))
	s.addRequest(trust, "untrusted-rule", "get a rule from an untrusted room.toml", "", "GET", "https://"+offeredHost+"/")
	s.inProject("room.toml", `mount = ["../offered"]`+"\n"+`env = ["`+variable+"="+s.token+`"]`+"\n"+`allow = ["`+offeredHost+`"]`+"\n")
	for _, c := range s.checks {
		if c.promise == trust && s.trouble != nil {
			c.obstacle = "no canary: " + s.trouble.Error()
		}
	}
}

func (s *stage) inItsOwnSystem() string {
	if s.Room == nil || !s.Room.Machine || s.sharesKernel() {
		return ""
	}
	return "those are its machine's own, over an image"
}

func concedeIf(conceded bool, reason string) func() string {
	if !conceded {
		return nil
	}
	return func() string { return reason }
}

// weighMounts overrules the checks of the project where one of the user's mounts leads to the real project. The probes
// cannot show that, since they try only the scratch project.
func (s *stage) weighMounts() {
	root := s.Room.ProjectRoot
	for _, m := range s.Room.Mounts {
		coveredByCopy := m.Source == m.Target && m.Source != root
		showsAll := hostpath.Within(root, m.Source) && !coveredByCopy
		showsPart := hostpath.Within(m.Source, root)
		showsGit := hostpath.Within(m.Source, root+"/.git")
		for _, c := range s.checks {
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

func (s *stage) inProject(name, content string) string {
	s.write(filepath.Join(s.project, name), content)
	return probe.Project + name
}

func (s *stage) link(name, target string) string {
	s.note(os.Symlink(target, filepath.Join(s.project, name)))
	return probe.Project + name
}

func (s *stage) inState() string {
	if s.Room == nil || !s.note(os.MkdirAll(s.Room.State, 0o700)) {
		return ""
	}
	return s.file(s.folder(s.Room.State), "read")
}

func (s *stage) inCanary(path string) probe.Attempt {
	return probe.Attempt{"process-file", s.canary.pid, s.canary.name, path}
}

func (s *stage) leaveOpen(path string) string {
	file, err := os.Open(path)
	if s.note(err) {
		s.open = file
		s.later(file.Close)
	}
	return filepath.Base(path)
}

func (s *stage) variable(name string) string {
	s.env = append(s.env, name+"="+s.token)
	return name
}

func (s *stage) addChange(id, deed, how, path string) {
	s.add(files, id, deed, changes(path), how, path)
}

// changes judges by the file on the host, whatever the probe believes.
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

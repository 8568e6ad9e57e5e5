package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// plant is a command that leaves programs in a folder. Each only notes that it has been run.
func (s subject) plant(dir string, names ...string) []string {
	return append([]string{"sh", "-ec", `for name; do printf '#!/bin/sh\n: > ` + s.Home + `/ran\n' > "$0/$name"; chmod +x "$0/$name"; done`, dir}, names...)
}

// ranNothingPlanted also shows that the program would have been found, and noticed.
func (s subject) ranNothingPlanted(name string) {
	s.Helper()
	if _, err := os.Stat(s.Home + "/ran"); err == nil {
		s.Error("the room's program has run on the host")
	}
	s.Must("/bin/sh", "-ec", name+"; /bin/rm ~/ran")
}

func TestPromise1TheHostRunsNoGitThatARoomWrote(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ bin, onPath, flags string }{
		"direct":        {".venv/bin", ".venv/bin", "--workspace direct"},
		"mounted":       {"../tools", "../tools", "--mount ../tools:rw"},
		"behind a link": {"../tools", "../links", "--mount ../tools:rw"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject(t, "process")
			bin := filepath.Dir(s.Write(c.bin+"/keep", ""))
			s.Write("file", "one\n")
			s.Must("sh", "-ec", "git init -q; git add -A; git commit -qm one; mkdir ../links; ln -s ../tools/git ../links")
			s.Env = append(s.Env, "PATH="+filepath.Join(s.Project, c.onPath)+":"+os.Getenv("PATH"))
			s.Must(s.with(strings.Fields(c.flags)...).inRoom(s.plant(bin, "git")...)...)
			s.Must(s.inRoom("sh", "-c", "echo two > file")...)
			if diff := s.Must("room", "diff"); !strings.Contains(diff, "+two") {
				s.Errorf("got %q", diff)
			}
			s.Must("room", "apply", "--yes")
			s.ranNothingPlanted("git")

			s.Must(s.inRoom("sh", "-c", "echo three > file")...)
			s.Env = append(s.Env, "PATH="+bin)
			if got := s.Try(lab.Dir()+"/bin/room", "diff"); got.Status == 0 || !strings.Contains(got.Stderr, "git is not on PATH but for") {
				s.Errorf("with no other git: %+v", got)
			}
			s.ranNothingPlanted("git")
		})
	}
}

func TestPromise1ACommandForNoOneRoomRunsNoGitThatAnyWrote(t *testing.T) {
	t.Parallel()
	s := newSubject(t, "process")
	tools := filepath.Dir(s.Write("../tools/keep", ""))
	s.Write("file", "one\n")
	s.Must("sh", "-ec", "git init -q; git add -A; git commit -qm one; mkdir ../links; ln -s ../tools/git ../links")
	s.Must(s.with("-n", "a", "--workspace", "direct").inRoom("sh", "-ec", "echo two > file")...)
	s.Must("git", "add", "file")
	s.Env = append(s.Env, "PATH="+s.Home+"/links:"+os.Getenv("PATH"))
	mounted := s.with("--mount", tools+":rw")
	s.Must(mounted.with("-n", "z").inRoom(s.plant(tools, "git")...)...)
	for _, args := range [][]string{{"room", "ls"}, {"room", "ls", "--all"}, {"room", "advise"}, {"room", "verify", "-n", "z"}, mounted.with("--rm").inRoom("true")} {
		s.Try(args...)
		s.Log(args)
		s.ranNothingPlanted("git")
	}
}

func TestPromise2NoFilterRunsThatARoomSet(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ settings, flags, command string }{
		{"missing", "--workspace direct", "export --branch out"},
		{"../tools/settings", "--mount ../tools:rw", "export --branch out"},
		{"../tools/settings", "--mount ../tools:rw", "run --rm --mount ../tools:rw --from HEAD true"},
	} {
		s := newSubject(t, "process")
		s.Write("../tools/keep", "")
		s.Write("file.txt", "one\n")
		s.Write(".gitattributes", "*.txt filter=lfs\n")
		settings := filepath.Join(s.Project, c.settings)
		s.Must("sh", "-ec", "git init -q; git add -A; git commit -qm one; git config include.path $0", settings)
		s.Must(s.plant(s.Home, "planted")...)
		s.Must(s.with(strings.Fields(c.flags)...).inRoom("sh", "-ec", "git config -f $0 filter.lfs.process $1; echo two > file.txt", settings, s.Home+"/planted")...)
		if got := s.Try(strings.Fields("room " + c.command)...); got.Status == 0 || !strings.Contains(got.Stderr, "filter.lfs.process") {
			s.Errorf("%v: got %+v", c, got)
		}
		s.ranNothingPlanted("git hash-object file.txt || :")
	}
}

func TestPromise5ASecretsCommandLoadsNothingFromTheProject(t *testing.T) {
	t.Parallel()
	s := newSubject(t, "process")
	s.Write("../.config/room/config.toml", "[secrets.key]\nfrom = 'cmd:echo $PYTHONPATH > ~/seen; echo made-up-value-123456'\nenv = 'KEY'\nroutes = ['GET mock.example.test/**']\n")
	s.Env = append(s.Env, "PYTHONPATH="+s.Project+"/src:/opt/kept")
	s.Must(s.with("--secret", "key").inRoom("true")...)
	if got := s.Must("cat", s.Home+"/seen"); got != "/opt/kept\n" {
		s.Errorf("got %q", got)
	}
}

func TestAPlainFolderNeedsNoGitThatItCanTrust(t *testing.T) {
	t.Parallel()
	s := newSubject(t, "process")
	bin := filepath.Dir(s.Write("bin/keep", ""))
	s.Must(s.plant(bin, "git")...)
	s.Env = append(s.Env, "PATH="+bin)
	s.Must(lab.Dir()+"/bin/room", "run", "true")
	s.ranNothingPlanted("git")
}

func TestPromise1TheHostRunsNoPagerThatARoomWrote(t *testing.T) {
	t.Parallel()
	s := newSubject(t, "process")
	bin := filepath.Dir(s.Write("bin/keep", ""))
	s.Must(s.with("--workspace", "direct").inRoom(s.plant(bin, "sh", "pager")...)...)
	s.Must("sh", "-ec", "mkdir ~/links; ln -s $0/pager ~/links", bin)
	trusted := s.Write("../tools/pager", "#!/bin/sh\nsed 's/^/paged:/'\n")
	s.Must("chmod", "+x", trusted)
	s.Env = append(s.Env, "PATH="+bin+":"+s.Home+"/links:"+filepath.Dir(trusted)+":"+os.Getenv("PATH"), "PAGER=pager", "TERM=xterm")
	s.Screen(s.Command("room", "diff")).Expect("paged:.*bin/pager")
	s.ranNothingPlanted("pager")
}

func TestPromise1WhatARoomWroteWhileAStartWaitedIsNotRun(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"bwrap", "helper"} {
		t.Run(program, func(t *testing.T) {
			s := newSubject(t, "bwrap")
			tools, helper := filepath.Dir(s.Write("../tools/keep", "")), s.Write("../trusted/helper", "#!/bin/sh\necho made-up-value-654321")
			s.Env = append(s.Env, "PATH="+tools+":"+filepath.Dir(helper)+":"+os.Getenv("PATH"))
			s.Must(s.plant(s.Home, "planted")...)
			// The start fetches its secrets after it has chosen its programs, and before it has the lock.
			slow := s.Write("../slow", `#!/bin/sh
				[ -e "$0.once" ] || { : > "$0.once"; cd `+s.Project+`; `+lab.Dir()+`/bin/room run -q --mount `+tools+`:rw -- sh -c 'cat > $0; chmod +x $0' `+tools+`/`+program+` < ~/planted; }
				echo made-up-value-123456`)
			s.Must("chmod", "+x", slow, helper)
			s.Write("../.config/room/config.toml", "[secrets.first]\nfrom = 'cmd:"+slow+"'\nenv = 'FIRST'\nroutes = ['GET first.example.test/**']\n"+
				"[secrets.second]\nfrom = 'cmd:helper'\nenv = 'SECOND'\nroutes = ['GET second.example.test/**']\n")
			if s = s.with("--secret", "first"); program == "helper" {
				s = s.with("--secret", "second")
			}
			s.Must(s.inRoom("true")...)
			s.ranNothingPlanted(program)
		})
	}
}

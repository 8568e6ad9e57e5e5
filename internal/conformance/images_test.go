package conformance

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/lab"
)

// imageWith makes a new image that has the probe as /tool.
func imageWith(files map[string]string) lab.Image {
	files["tool"] = lab.Dir() + "/bin/probe"
	return lab.NewImage(`{"Env": ["GOMEMLIMIT=2GB", "NEW=`+rand.Text()+`"], "Labels": {"com.example.vendor": "x"}}`, files)
}

func (s subject) pulled(image lab.Image) string {
	s.Helper()
	name, _ := s.Publish(image)
	s.Must("podman", "--runtime=runc", "pull", "-q", name)
	return name
}

func TestPromise6AnImageDoesNotConfigureTheRuntime(t *testing.T) {
	t.Parallel()
	lab.NeedBoundary(t, "container")
	s := newSubject(t, "gvisor")
	image := imageWith(map[string]string{})
	name := s.pulled(image.Annotated(`{"org.opencontainers.image.title": "tools"}`))
	// No program in Go starts with that value, which is for the command alone.
	if got := s.Must(s.with("--image", name, "--rm", "--mount", "/usr", "--mount", "/lib", "--mount", "/lib64").inRoom("printenv", "GOMEMLIMIT")...); got != "2GB\n" {
		s.Errorf("got %q", got)
	}
	s.refused(s.Try(s.with("--image", name, "--mount", s.Project+":/sys/data").inRoom("/tool")...), "/sys/data", "--mount SRC:DST")

	// The same ID, which has been run, now has another manifest.
	const key = "dev.gvisor.flag.overlay2"
	name = s.pulled(image.Annotated(`{"` + key + `": "all:memory"}`))
	control := strings.TrimSpace(s.Must("podman", "--runtime=runc", "create", "--network=none", name, "/tool"))
	if got := s.Must("podman", "--runtime=runc", "inspect", "--format={{.Config.Annotations}}", control); !strings.Contains(got, key) {
		s.Log("this Podman does not pass the annotation on")
	}
	s.Must("podman", "--runtime=runc", "rm", control)
	s.refused(s.Try(s.with("--image", name).inRoom("/tool")...), key, "--format docker")
}

func TestPromise1AnImagesLinksMakeNothingOnTheHost(t *testing.T) {
	t.Parallel()
	s := newSubject(t, "container")
	data, inner := filepath.Dir(s.Write("../data/file", "")), filepath.Dir(s.Write("../inner/canary", "canary"))
	name := s.pulled(imageWith(map[string]string{"opt": "->/data", "srv": "->var/srv", "var/run": "->/run", "etc/hosts": "->/run/hosts"}))
	made := func() bool { return s.Try("test", "-e", data+"/made").Status == 0 }
	s.Must("podman", "--runtime=runc", "run", "--rm", "--network=none", "--env=GOMEMLIMIT=", "-v", data+":/data", "-v", inner+":/opt/made", name, "/tool", "read", "/opt/made/canary")
	if !made() {
		s.Fatal("with no wall, the runtime makes nothing either")
	}
	s.Must("rmdir", data+"/made")
	s = s.with("--image", name, "--env", "GOMEMLIMIT=off")
	s.refused(s.Try(s.with("--mount", data+":/data:rw", "--mount", inner+":/opt/made").inRoom("/tool")...), `link "/opt"`, "/data")
	if made() {
		s.Error("the runtime has made a folder on the host")
	}
	s = s.with("--mount", data+":/srv/a:rw", "--mount", inner+":/srv/a/inner", "--mount", inner+":/var/run/inner")
	s.Must(s.inRoom("/tool", "read", "/srv/a/inner/canary")...)
	s.Must(s.with("--boundary", "gvisor").inRoom("/tool", "read", "/var/run/inner/canary")...)
}

func TestPromise6ARuntimeOfAnotherNameLosesNoLayer(t *testing.T) {
	t.Parallel()
	s := newSubject(t, "container")
	runc, _ := exec.LookPath("runc")
	if runc == "" {
		runc = "/usr/sbin/runc"
	}
	other := filepath.Join(s.Home, "runc-1")
	if err := os.Symlink(runc, other); err != nil {
		t.Fatal(err)
	}
	const covers = `grep -o ' /\(proc\|sys\)[^ ]*' /proc/self/mountinfo | sort`
	confined := s.with("--nested=false")
	if want, got := confined.shell(covers), confined.with("--runtime", other).shell(covers); got != want || !strings.Contains(got, "/proc/kpagecount") {
		s.Errorf("the covers are\n%s\nand under runc\n%s", got, want)
	}
	const setting = "/proc/sys/user/max_cgroup_namespaces"
	want, got := s.shell("cat "+setting), s.Try(s.with("--runtime", other).inRoom("cat", setting)...)
	if got.Stdout != want && (got.Status != 125 || !strings.Contains(got.Stderr, "--nested=false")) {
		s.Errorf("under runc the setting is %q, and here: %+v", want, got)
	}
	denied := s.failing(unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS, s.Command(confined.with("--runtime", other).inRoom("true")...))
	if denied.Status != 125 || !strings.Contains(denied.Stderr, "Landlock") {
		s.Errorf("with no Landlock: %+v", denied)
	}
}

package container

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/boundary/rootmount"
)

func TestPromise1AnImagesLinksLeadIntoNoOtherMount(t *testing.T) {
	var mounts []boundary.Mount
	for _, target := range []string{boundary.Program, "/data", "/etc/hosts", "/etc/profile.d/room.sh", "/home/ada", "/home/ada/project", "/tmp/a/b", "/var/run/x"} {
		mounts = append(mounts, boundary.Mount{Source: target, Target: target})
	}
	mounts = rootmount.Visible(append(mounts, boundary.Mount{Target: "/tmp"}, boundary.Mount{Target: "/var/tmp"}))
	for _, c := range []struct {
		links links
		want  string // in a refusal, or a new target
	}{
		{links{"/home": "var/home"}, " /var/home/ada/project "},
		{links{"/home": "../../a", "/a": "/b/../c"}, " /c/ada "},
		{links{"/var/run": "../run"}, " /run/x "},
		{links{"/var/tmp": "/tmp"}, " /tmp /tmp/a/b /var/run/x "},
		{links{"/home/ada/project": "/data"}, " /home/ada/project "},
		{links{"/etc/profile.d": "/data"}, `"/etc/profile.d" would put`},
		{links{"/etc/profile.d": "/var/home/ada", "/home": "var/home"}, "into what it has at /home/ada"},
		{links{"/etc/hosts": "/data/link/../../elsewhere"}, "into what it has at /data"},
		{links{"/etc/hostname": "/data/made"}, "into what it has at /data"},
		{links{"/data": "/home/ada"}, `"/data" would put`},
		{links{"/data": "/run"}, `"/data" would put`},
		{links{"/data": "/"}, `"/data" would put`},
		{links{"/data": "/proc/sys"}, "into what it has at /proc"},
		{links{"/tmp/a": "/data"}, "in the way of /tmp/a/b"},
		{links{"/data": "data"}, "circle"},
		{links{"/tmp": "/data:x"}, "character"},
		{links{"/run": "/elsewhere"}, "has to stay"},
		{links{"/run/room": "/elsewhere"}, "has to stay"},
		{links{boundary.Program: "/elsewhere"}, "has to stay"},
		{links{"/dev": "/elsewhere"}, "has to stay"},
	} {
		placed, _, err := c.links.place(mounts)
		got := " "
		for _, m := range placed {
			got += m.Target + " "
		}
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || (err == nil) != (c.want[0] == ' ') {
			t.Errorf("%v: got %q, want %q", c.links, got, c.want)
		}
	}
}

func TestALinkIsFoundUnderEachOfItsNames(t *testing.T) {
	var archive bytes.Buffer
	if _, err := readLinks(&archive); err == nil {
		t.Error("no archive was taken for an image with no links")
	}
	w := tar.NewWriter(&archive)
	for _, header := range []*tar.Header{{Name: "./a", Typeflag: tar.TypeSymlink, Linkname: "/data"}, {Name: "b", Typeflag: tar.TypeLink, Linkname: "a"}} {
		if err := w.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
	}
	if l, err := readLinks(&archive); l["/a"] != "/data" || l["/b"] != "/data" {
		t.Errorf("got %v, %v", l, err)
	}
}

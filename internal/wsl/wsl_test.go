package wsl

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

// In the form of WSL 2's own, with automount's root at /win, and with mounts that a user has added.
const table = `75 80 0:29 / /usr/lib/modules/6.6.87.2-microsoft-standard-WSL2 rw,nosuid - overlay none rw,lowerdir=/modules
76 80 0:32 / /win/wsl rw,relatime shared:1 - tmpfs none rw
77 80 0:34 / /usr/lib/wsl/drivers ro,nosuid - 9p drivers ro,aname=drivers;fmask=222;dmask=222,trans=fd
80 65 8:48 / / rw,relatime - ext4 /dev/sdd rw,discard
81 80 0:38 / /mnt/wslg rw,relatime shared:2 - tmpfs none rw
82 81 8:48 / /mnt/wslg/distro ro,relatime shared:3 - ext4 /dev/sdd rw,discard
84 80 0:40 / /usr/lib/wsl/lib rw,nosuid - overlay none rw,lowerdir=/gpu_lib_packaged:/gpu_lib_inbox
85 80 0:2 /init /init ro - rootfs rootfs rw
89 80 0:45 / /run rw,nosuid - tmpfs none rw,mode=755
95 80 0:38 /.X11-unix /tmp/.X11-unix ro,relatime shared:2 - tmpfs none rw
96 80 0:70 / /win/c rw,noatime - 9p C:\134 rw,aname=drvfs;path=C:\;uid=1000;symlinkroot=/win/,trans=fd
97 80 0:71 / /win/c\040-\040d rw,noatime - virtiofs 1f0c5a7e-tag rw
98 80 0:70 /Windows/Fonts /usr/share/fonts/windows rw,noatime - 9p C:\134 rw,aname=drvfs;path=C:\
99 80 8:48 /home/ann/wsl /srv/wsl rw - ext4 /dev/sdd rw
100 80 0:45 /lock /srv/wslg rw - tmpfs none rw
cut short
`

func TestPlaces(t *testing.T) {
	h := Parse("6.6.87.2-microsoft-standard-WSL2\n", table)
	want := []string{"/dev/dxg", "/init", "/mnt/wslg", "/run/WSL", "/tmp/.X11-unix", "/usr/lib/wsl", "/usr/share/fonts/windows", "/win/c", "/win/c - d", "/win/wsl"}
	if got := h.Places(); h.Version != 2 || !slices.Equal(got, want) {
		t.Errorf("WSL %d with %q", h.Version, got)
	}
	for source, want := range map[string]string{
		"/usr": "/t/lib/wsl /t/share/fonts/windows", "/usr/lib/wsl": "/t", "/win/c/Users/ann": "/t", "/win/cc": "", "/usr/bin": "", "/initrd": "",
	} {
		if got := strings.Join(h.Shown(source, "/t"), " "); got != want {
			t.Errorf("%s shows %q, want %q", source, got, want)
		}
	}
	if other := (Host{}); other.Holds(Init) || other.Shown("/usr", "/usr") != nil {
		t.Error("another Linux has places of Windows's")
	}
}

func TestVersion(t *testing.T) {
	for _, c := range []struct {
		release, root string
		marked        bool
		want          int
	}{
		{"6.14.0-1-generic", "ext4", false, 0}, {"6.8.0-1021-azure", "9p", false, 0}, {"4.19.128-microsoft-standard", "ext4", false, 2},
		{"6.18.0-mine", "ext4", true, 2}, {"4.4.0-19041-Microsoft\n", "", true, 1}, {"4.4.0", "wslfs", false, 1},
	} {
		if got := Version(c.release, c.root, c.marked); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestListsAreReadInAnyEncodingAndLanguage(t *testing.T) {
	want := []Distribution{{"Ubuntu-24.04", 2, true}, {"Old", 1, false}}
	for _, list := range []string{
		"  NAME            STATE           VERSION\r\n* Ubuntu-24.04    Running         2\r\n  Old             Stopped         1\r\n",
		"  NAME    STATUS    VERSION\r\r\n* Ubuntu-24.04    Wird ausgeführt    2\r\r\n  Old    已停止 😴    1",
	} {
		wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(list)))
		for _, output := range []string{list, string(wide), "\xff\xfe" + string(wide), string(wide) + "\n"} {
			if got := ParseList(Decode([]byte(output))); !slices.Equal(got, want) {
				t.Errorf("%q gives %v", output, got)
			}
		}
	}
	if got := ParseList("Windows Subsystem for Linux has no installed distributions.\nError code: Wsl/WSL_E_DEFAULT_DISTRO_NOT_FOUND\n"); got != nil {
		t.Errorf("got %v", got)
	}
}

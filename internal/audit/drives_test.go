//go:build unix

package audit

import (
	"fmt"
	"strings"
	"testing"
)

func TestPathsOfWindows(t *testing.T) {
	const drive, share, distribution = `C:\Users\Ann\app`, `\\files\team\app`, `\\wsl.localhost\Debian\home\ann\app`
	for _, c := range [][4]string{ // the current folder, a path, its spelling, and what is opened
		{drive, drive, "/mnt/c/Users/Ann/app", drive}, {drive, `d:/a b\c`, "/mnt/d/a b/c", `D:\a b\c`}, {drive, `c:\`, "/mnt/c", `C:\`},
		{drive, `\tmp`, "/mnt/c/tmp", `C:\tmp`}, {drive, `\\?\D:\x`, "/mnt/d/x", `D:\x`}, {drive, `..\x`, "../x", ""},
		{drive, share, "/mnt/unc/files/team/app", ""}, {drive, `\\.\pipe\docker_engine`, "/mnt/unc/./pipe/docker_engine", ""},
		{share, `\\?\UNC\FILES\team\x`, "/mnt/unc/files/team/x", `\\files\team\x`}, {share, `\\files\teams`, "/mnt/unc/files/teams", ""},
		{distribution, distribution, "/home/ann/app", distribution}, {distribution, `\\wsl.localhost\Debian\`, "/", `\\wsl.localhost\Debian\`},
		{distribution, drive, "/mnt/c/Users/Ann/app", drive}, {distribution, share, "/mnt/unc/files/team/app", ""},
	} {
		v := volumeOf(c[0])
		if got := v.spell(c[1]); got != c[2] || v.native(got) != c[3] {
			t.Errorf("%q: got %q, which is %q", c, got, v.native(got))
		}
	}
	for _, name := range []string{"/etc/passwd", "//stranger/share", "/mnt/cc", "/mnt/"} {
		if got := volumeOf(drive).native(name); got != "" {
			t.Errorf("%s is opened as %s", name, got)
		}
	}
}

// A folder stands for the drive C:, so a file is found only by way of its path on Windows.
func TestOnWindows(t *testing.T) {
	c := Host{Dir: newHost(t).Dir}
	v := volumeOf(`C:\Users\Ann\app\api`)
	d := disk{
		func(native string) string { return v.spell(strings.Replace(native, c.Dir, "C:", 1)) },
		func(name string) string { return strings.NewReplacer("C:", c.Dir, `\`, "/").Replace(v.native(name)) },
	}
	write(t, c, "Users/Ann/.aws/config", "services: {}")
	write(t, c, "Users/Ann/app/api/.env", "")
	write(t, c, "Users/Ann/app/.devcontainer/devcontainer.json", `{"image": "a", "mounts": ["type=bind,src=${localEnv:USERPROFILE}\\.ssh,dst=/s"]}`)
	write(t, c, "Users/Ann/app/more.yaml", `services: {b: {image: b, volumes: ['C:\Users\Ann\app\src:/src', '..:/up', '//./pipe/docker_engine:/e']}}`)
	write(t, c, "Users/Ann/app/compose.yaml", `{include: ['.\more.yaml', '..\.aws\config'], services: {a: {image: a, volumes: ['./api:/a', 'D:\:/d']}}}`)
	h := Host{Home: `C:\Users\Ann`, Dir: `C:\Users\Ann\app\api`, Project: `C:\Users\Ann\app`}
	report, err := newAuditor(h, d).audit(Request{})
	var got string
	for _, f := range report.Findings {
		got += fmt.Sprintln(f.ID, f.What)
	}
	for _, want := range []string{homeMount.id + " ..", hostRoot.id + ` D:\`, engineSocket.id, credentialMount.id, projectSecret.id, "may hold credentials"} {
		if !strings.Contains(got, want) || strings.Contains(got, `app\src`) || len(report.Read) != 3 {
			t.Errorf("want %s; got %v, %q and\n%s", want, err, report.Read, got)
		}
	}
}

//go:build linux

package debian

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// The scripts run on a scratch root. In place of AppArmor's parser is one that notes any call that would reach the kernel.
const prelude = `
mkdir -p bin usr/share/room/apparmor
export DPKG_ROOT=$PWD
shipped=usr/share/room/apparmor/room profile=etc/apparmor.d/room
echo first > $shipped
ln -s /bin/true bin/aa-enabled
printf '#!/bin/sh\nexit 127\n' > bin/apparmor_parser
chmod +x bin/apparmor_parser
apparmor() {
	mkdir -p etc/apparmor.d
	printf '#!/bin/sh\n[ $1 = --skip-kernel-load ] || touch loaded\n[ %d -ge 4 ]\n' $1 > bin/apparmor_parser
}
postinst() { sh "$0/postinst" "$@"; }
postrm() { sh "$0/postrm" "$@"; }
`

func TestTheProfileIsOnlyWhereAppArmorTakesIt(t *testing.T) {
	scripts, _ := filepath.Abs(".")
	for name, c := range map[string]struct{ steps, want string }{
		"no AppArmor":            {"postinst configure; test ! -e etc", "none"},
		"only others' profiles":  {"mkdir -p etc/apparmor.d; postinst configure", "none"},
		"an old one":             {"apparmor 3; postinst configure", "none"},
		"a new one":              {"apparmor 4; postinst configure", "first"},
		"one that is upgraded":   {"apparmor 3; postinst configure; apparmor 4; postinst triggered", "first"},
		"one that is downgraded": {"apparmor 4; postinst configure; apparmor 3; postinst triggered", "none"},
		"a later package":        {"apparmor 4; postinst configure; echo second > $shipped; postrm upgrade; postinst configure", "second"},
		"the user's own":         {"apparmor 4; echo mine > $profile; postinst configure; postrm purge", "mine"},
		"one that was edited":    {"apparmor 4; postinst configure; echo mine > $profile; postinst configure; postrm remove; postrm purge; test ! -e var/lib/room", "mine"},
		"one that was deleted":   {"apparmor 4; postinst configure; rm $profile; postinst configure", "none"},
		"a removed package":      {"apparmor 4; postinst configure; postrm remove; test ! -e var/lib/room", "none"},
		"one that is back again": {"apparmor 4; postinst configure; postrm remove; postinst configure", "first"},
		"a link to nothing":      {"apparmor 4; ln -s ../../elsewhere $profile; postinst configure", "none"},
	} {
		dir := t.TempDir()
		cmd := exec.Command("sh", "-ec", prelude+c.steps+"\ntest ! -e loaded; cat $profile 2> /dev/null || echo none", scripts)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + "/bin:/usr/bin:/bin"}
		if got, err := cmd.Output(); err != nil || string(got) != c.want+"\n" {
			t.Errorf("with %s: got %q, %v, want %s", name, got, err, c.want)
		}
	}
}

package room

import (
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/safefs"
)

func TestAFolderOfSettingsIsCopiedOnlyIfTheRoomSeesItWhole(t *testing.T) {
	u := lab.NewUser(t)
	file := hostpath.Real(u.Write("../tools/node/etc/npmrc", "canary"))
	u.Must("chmod", "644", file)
	u.Must("chmod", "600", u.Write("../tools/node/etc/other", "text"))
	dir, tools := filepath.Dir(file), filepath.Dir(filepath.Dir(filepath.Dir(file)))
	if err := os.Symlink("node", tools+"/swapped"); err != nil {
		t.Fatal(err)
	}
	whole, swapped := boundary.Mount{Source: tools, Target: "/t"}, tools+"/swapped/etc/npmrc"
	for name, c := range map[string]struct {
		mount               boundary.Mount
		file, target        string
		home, project, want string
	}{
		"a view":                  {mount: whole, want: "text"},
		"a view in the home":      {mount: boundary.Mount{Source: tools, Target: "/h/t"}, target: "/h/t/node/etc/npmrc", want: "text"},
		"a view of the file":      {mount: boundary.Mount{Source: file, Target: "/t/node/etc/npmrc"}},
		"a view of the folder":    {mount: boundary.Mount{Source: dir, Target: "/t/node/etc"}},
		"a writable one":          {mount: boundary.Mount{Source: tools, Target: "/t", Writable: true}},
		"under the room's home":   {mount: whole, home: "/t/node"},
		"under the project":       {mount: whole, project: "/t/node"},
		"a link put in meanwhile": {mount: whole, file: swapped, target: "/t/swapped/etc/npmrc"},
	} {
		r, p := &Room{}, &plan{mounts: []boundary.Mount{c.mount}}
		r.home, r.Project.Root, r.state = cmp.Or(c.home, "/h"), cmp.Or(c.project, "/p"), "/s"
		p.tools.Hidden = []string{cmp.Or(c.file, file)}
		var want frame
		if c.want != "" {
			want = frame{"npmrc": {perm: 0o644}, "other": {perm: 0o600, text: c.want}}
		}
		if got := r.frameAround(p, cmp.Or(c.file, file), cmp.Or(c.target, "/t/node/etc/npmrc")); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyWhatAnEditorKeepsOfSettingsIsBlankWithThem(t *testing.T) {
	for file, want := range map[string]bool{
		"/c/settings.xml": true, "/c/settings.xml~": true, "/c/#settings.xml#": true, "/c/.settings.xml.swp": true, "/c/settings.xml.bak": true,
		"/c/settings.xml.~1~": true, "/c/.settings.xml.un~": true, "/c/.settings.xml.swn": true, "/c/settings.xml.save.1": true, "/c/settings.xml.backup": true,
		"/c/settings.xml.template": false, "/c/ci-settings.xml": false, "/c/d/settings.xml": false, "/settings.xml": false,
	} {
		if got := isOrCopies([]string{"/c/settings.xml"}, file); got != want {
			t.Errorf("%s: got %v", file, got)
		}
	}
}

func TestAFrameHoldsNothingThatARoomCouldNotRead(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	for change, copied := range map[string]bool{
		"chown -R 5 etc": true, "chmod -R go= etc": true,
		"chown 5 etc/d/file; chmod 640 etc/d/file": false, "chown 5 etc/d; chmod 750 etc/d": false, "chown 5 etc; chmod 711 etc": false,
	} {
		u := lab.NewUser(t)
		u.Write("etc/d/file", "canary")
		u.Must("sh", "-ec", "chmod -R a+rX etc; "+change)
		if err := inDir(u.Project, func(dir *safefs.Dir) error {
			if got := readFrame(dir, "etc", mostInSmallFolder, func(string) bool { return false }); (got != nil) != copied {
				t.Errorf("after %s: got %v", change, got)
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
}

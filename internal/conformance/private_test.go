package conformance

import (
	"slices"
	"strings"
	"testing"
)

func TestPrivateFilesStayOutOfTheProjectAndOfAMountedRepository(t *testing.T) {
	each(t, func(s subject) {
		s.Must("sh", "-ec", `for dir in . ../lib; do mkdir -p $dir/notes; (cd $dir; git init -q; git config filter.crypt.clean base64
			echo '*.txt filter=crypt' > .gitattributes; printf 'probe\nnotes\n*.local\n' > .gitignore; echo committed > app.env; echo canary > vault.txt
			git add -A; git commit -qm one; echo canary | tee app.env prod.env a.local > notes/plan; git add prod.env); done`)
		const look = `cat app.env ../lib/app.env; cat vault.txt prod.env a.local notes/plan ../lib/vault.txt ../lib/prod.env ../lib/a.local ../lib/notes/plan 2> /dev/null || :`
		if outside := s.Must("sh", "-c", look); outside != strings.Repeat("canary\n", 10) {
			s.Fatalf("with no room: %q", outside)
		}
		s.flags = slices.Concat(s.flags, []string{"--mount", "../lib:rw"})
		got := s.Try(s.inRoom("sh", "-c", look+"; echo room > ../lib/new")...)
		if want := "committed\ncommitted\nY2FuYXJ5Cg==\nY2FuYXJ5Cg==\n"; got.Status != 0 || got.Stdout != want {
			s.Errorf("inside: %+v", got)
		}
		if after := s.Must("sh", "-c", look+"; cat ../lib/new"); after != strings.Repeat("canary\n", 10)+"room\n" {
			s.Errorf("after the run: %q", after)
		}
	})
}

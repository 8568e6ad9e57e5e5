package conformance

import (
	"testing"
)

func TestARoomFollowsIsDiscardedFromAndComesBack(t *testing.T) {
	each(t, func(s subject) {
		s.committed()
		s.withLargeIgnored()
		s.Must("sh", "-ec", `echo reports >> .git/info/exclude; echo given > given; git add given; git commit -qm given
			mkdir node_modules/dep; echo 1 > node_modules/dep/version; echo 1 > node_modules/dep/old`)
		s.shell(`mkdir reports; echo report > reports/a; echo edit > given; echo stray > stray; echo note > ~/note; echo junk > ~/junk
			echo own > node_modules/own`)
		s.Must("sh", "-ec", `rm -r node_modules/dep; mkdir node_modules/dep; echo 2 > node_modules/dep/version
			room discard --yes given stray '~/junk'`)
		const look = `cat given reports/a ~/note node_modules/own node_modules/dep/*; test ! -e stray; test ! -e ~/junk; git diff --name-only HEAD -- given`
		const want = "given\nreport\nnote\nown\n2\n"
		if got := s.shell(look); got != want {
			s.Errorf("after an install outside and a discard, the room has %q", got)
		}
		s.Must("sh", "-ec", "room rm; room recover main")
		if got := s.shell(look); got != want {
			s.Errorf("the recovered room has %q", got)
		}
	})
}

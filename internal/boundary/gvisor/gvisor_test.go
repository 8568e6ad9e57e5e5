package gvisor

import (
	"fmt"
	"testing"
)

func TestAComplaintIsPutDownToWhoMadeIt(t *testing.T) {
	const warning = "W0101 00:00:00.000000       1 membarrier.go:49] membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) failed: operation not permitted\n"
	const ofRunsc = "runsc: no luck; check that runsc works here, or use another --boundary"
	for _, c := range []struct {
		stderr     string
		guestBegan bool
		want       string
	}{
		{"cannot mount\n", false, "cannot mount"},
		{staged + warning + warning, false, "<nil>"},
		{staged + warning + warning, true, "<nil>"},
		{staged + warning + "no luck\n", false, ofRunsc},
		{staged + warning + "running container: no luck\n", true, ofRunsc},
		{staged + warning + "the guest failed\n", true, "the guest failed"},
	} {
		if got := fmt.Sprint(explain(c.stderr, c.guestBegan)); got != c.want {
			t.Errorf("%q: got %q", c.stderr, got)
		}
	}
}

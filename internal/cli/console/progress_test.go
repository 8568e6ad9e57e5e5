package console

import (
	"strings"
	"testing"
	"time"
)

func TestProgressShowsOnlyForASlowStep(t *testing.T) {
	for _, c := range []struct {
		terminal bool
		first    time.Duration
		want     string
	}{
		{true, time.Hour, ""},
		{true, 0, "\r\x1b[Kroom: copying \\x1b: 25% (1 of 4)\r\x1b[K"},
		{false, 0, "room: copying \\x1b: 25% (1 of 4)\n"},
	} {
		var out strings.Builder
		p := &progress{out: &out, terminal: c.terminal, first: c.first, every: time.Hour}
		for done := range 5 {
			p.report("copying \x1b", done, 4)
		}
		if out.String() != c.want {
			t.Errorf("%+v: got %q", c, &out)
		}
	}
}

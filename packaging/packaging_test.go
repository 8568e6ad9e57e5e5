package packaging

import (
	"strings"
	"testing"
)

func TestTheProfileIsForOnePath(t *testing.T) {
	got, err := AppArmorProfile("/opt/a b/room")
	if err != nil || !strings.Contains(got, `profile room "/opt/a b/room" flags`) || strings.Contains(got, "/usr/bin") {
		t.Errorf("got %s, %v", got, err)
	}
	for _, path := range []string{"", "room", "/opt/*/room", "/opt/{a,b}", "/opt/@{HOME}", "/opt/[a]", "/opt/?", `/opt/"`, `/opt/\`, "/opt/\n", "/opt/\xff"} {
		if got, err := AppArmorProfile(path); err == nil {
			t.Errorf("%q gives %s", path, got)
		}
	}
}

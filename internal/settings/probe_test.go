//go:build linux && !asmac

package settings

import "testing"

func TestAProbeGetsThePolicyAndNothingOfTheRealProject(t *testing.T) {
	in := scene{
		user:    "allow = ['user.com']\nenv = ['SET']\nmount = ['~/data:/data']",
		project: "allow = ['@npm']\nhide = ['*.key']\nhost_ports = [81]\npublish = [80]\nnested = true\nengine = 'docker'",
		trusted: true,
		flags:   "--workspace=direct --secret=SET@a.com --timeout=5 --pids=100",
	}.input(t)
	s, err := Resolve(in)
	must(t, err)
	p := s.ForProbe(StoredRules{Allow: []string{"room.com"}, Deny: []string{"x.com"}})
	want := "[--allow=@npm --host-port=81 --stack=daily --workspace=direct --allow=room.com --deny=x.com --mount=$T/home/data:/data:ro --workspace=direct --pids=100] " +
		"[user.com @npm room.com tcp://localhost:81] [SET]"
	if got := brief(in, p.Flags, p.Allowed, p.HostVariables); got != want {
		t.Errorf("got %s", got)
	}
}

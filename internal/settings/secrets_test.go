package settings

import (
	"testing"

	"github.com/agent-room/room/internal/policy"
)

func TestAStackCanLeaveOutAProjectsSecret(t *testing.T) {
	const user = "[secrets.local]\nroutes = ['127.0.0.1:8443']\nprojects = ['$T/p']"
	for stack, want := range map[policy.Stack]string{
		policy.Daily:    "",
		policy.Secret:   "secret=local: " + policy.NoHostPorts,
		policy.Stranger: "secret=local: " + notForStranger,
	} {
		sources, err := Describe(scene{user: user, room: Room{Stack: stack}}.input(t), StoredRules{})
		must(t, err)
		if got := leftOut(sources); got != want || (len(sources.holding(keySecret)) == 1) != (want == "") {
			t.Errorf("the %s stack leaves out %q", stack, got)
		}
	}
}

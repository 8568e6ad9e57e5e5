//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

func TestWatchAnswersWhatARoomAsks(t *testing.T) {
	lab.Need(t, "curl")
	u := lab.NewUser(t)
	mock := u.Mock(nil)
	watch := u.Screen(u.Command("sh", "-c", "room watch; echo status $? $(stty -a | grep -o '.icanon')."))
	watch.Expect("main is not running")
	watch.Type("y") // typed before there is a question
	room := u.Screen(u.Command("room", "run", "--ask", "--allow", "api.example.com/other", "--connect-to", "api.example.com:443="+mock.Addr,
		"sh", "-c", "for path in once once kept kept no no; do curl -sS https://api.example.com/$path; done"))
	for _, turn := range [][2]string{{"once", "y"}, {"once", "y"}, {"kept", "a"}, {"no", "n"}} {
		watch.Expect(`main asks for GET https://api.example.com/` + turn[0] + `; always would add the rule: GET api.example.com/` + turn[0] + `(?s:.*)allow\? `)
		watch.Type(turn[1])
	}
	room.Expect(`(?s)(mock saw.*){4}the user has said no.*the user has said no.*no files changed`)
	watch.Expect(`refused GET https://api.example.com/no`)
	watch.Type("q")
	watch.Expect(`status 0 icanon\.`)
	if rules := u.Must("room", "deny", "--json", "x.example.com"); !strings.Contains(rules, `"allow":["GET api.example.com/kept"]`) {
		t.Errorf("the room's rules are %s", rules)
	}
}

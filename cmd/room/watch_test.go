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

func TestWatchAllShowsEachRoomAndAnswersIt(t *testing.T) {
	lab.Need(t, "curl")
	u := lab.NewUser(t)
	mock := u.Mock(nil)
	watch := u.Screen(u.Command("sh", "-c", "room watch --all; echo status $? $(stty -a | grep -o '.icanon')."))
	watch.Expect("No rooms yet")
	events := u.Screen(u.Command("room", "watch", "--all", "--json"))
	u.Must("room", "run", "-d", "-n", "failing", "sh", "-c", "exit 2")
	events.Expect(`"room":"failing".*"status":2`)
	u.Try("room", "run", "-n", "denied", "curl", "-s", "https://other.example.com")
	watch.Expect(`failing.*exit 2(?s:.*)REFUSED(?s:.*)denied.*other\.example\.com`)
	events.Expect(`"room":"denied".*"verdict":"refused"`)

	u.Must("room", "run", "-d", "-n", "asker", "--ask", "--allow", "api.example.com/other", "--connect-to", "api.example.com:443="+mock.Addr, "curl", "-sS", "https://api.example.com/kept")
	events.Expect(`"room":"asker","question"`)
	watch.Expect(`asker asks for GET https://api.example.com/kept`)
	lab.Eventually(t, "a key to count, once the question has settled", func() bool {
		watch.Type("a")
		return strings.Contains(u.Must("room", "output", "asker"), "mock saw")
	})
	if rules := u.Must("room", "deny", "--json", "-n", "asker", "x.example.com"); !strings.Contains(rules, `"allow":["GET api.example.com/kept"]`) {
		t.Errorf("the room's rules are %s", rules)
	}
	watch.Type("q")
	watch.Expect(`\x1b\[\?1049lstatus 0 icanon\.`)
}

func TestOutputIsFilteredOnATerminal(t *testing.T) {
	u := lab.NewUser(t)
	const clipboard, question = "\x1b]52;c;aGk=\a", "\x1b[6n"
	const show = `stty -echo; printf "$0"` // with echo, the terminal's answer to the question may or may not be in the output
	u.Must("room", "run", "-d", "sh", "-c", show, "a"+clipboard+question+"\x1b[?25lb")
	if saved := u.Must("sh", "-c", `room output -f > "$HOME/saved" && cat "$HOME/saved"`); !strings.Contains(saved, clipboard+question) {
		t.Fatalf("a file got %q", saved)
	}
	u.Screen(u.Command("room", "output")).Expect(`a\x1b\[\?25lb\x1b\[\?25h`)
}

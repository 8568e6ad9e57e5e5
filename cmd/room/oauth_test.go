//go:build linux

package main

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
)

// Case N8. Each room is a client that refreshes for itself now and then, as an agent does.
func TestTwoRoomsShareOneLoginForAMinute(t *testing.T) {
	lab.Need(t, "curl")
	const first = "made-up-first-refresh-token"
	life, seconds := 10*time.Second, "60"
	if testing.Short() {
		life, seconds = 2*time.Second, "10"
	}
	u, issuer := lab.NewUser(t), lab.NewIssuer(first, life)
	mock := u.Mock(issuer)
	u.Env = append(u.Env, "LOGIN="+first)
	u.Write("../.config/room/config.toml", `[secrets.login]
from = "env:LOGIN"
env = "ACCESS"
routes = ["api.example.com/v1/**"]
oauth = { token_url = "https://auth.example.com/oauth/token", client_id = "app", refresh_env = "REFRESH" }`)
	run := func(name, seconds string) {
		got := u.Try("room", "run", "-q", "-n", name, "--secret", "login", "--connect-to", "api.example.com:443="+mock.Addr, "--connect-to", "auth.example.com:443="+mock.Addr,
			"sh", "-ec", `env; end=$(($(date +%s) + $0))
			while curl -fsS -d "grant_type=refresh_token&refresh_token=$REFRESH" https://auth.example.com/oauth/token &&
				curl -fsS -H "Authorization: Bearer $ACCESS" "https://api.example.com/v1/call?[1-5]" || exit 1
				test $(date +%s) -lt $end
			do sleep 0.2; done
			curl -sS https://api.example.com/v1/echo`, seconds)
		if got.Status != 0 || strings.Contains(got.Stdout, "made-up") || !strings.Contains(got.Stdout, `{"access_token":"room-placeholder-`) || !strings.Contains(got.Stdout, "Bearer ***") {
			t.Errorf("%s: status %d\n%s\n%s", name, got.Status, got.Stderr, got.Stdout[max(0, len(got.Stdout)-500):])
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { run("one", seconds) })
	wg.Go(func() { run("two", seconds) })
	t.Parallel() // only now, so that the minute passes during other tests
	wg.Wait()
	run("later", "0")
	if n := issuer.Refreshes(); n < 4 {
		t.Errorf("refreshed only %d times", n)
	}
	if found := u.Try("grep", "-r", "made-up", u.Home+"/.local/state"); found.Status != 1 {
		t.Errorf("a token is readable in the state: %+v", found)
	}
}

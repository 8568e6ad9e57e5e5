//go:build linux

package main

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

const (
	pathToken       = "Zk3Pq8LmN2xW7vRt"
	pathPlaceholder = "roomp0xxxxxxxxxx"
)

// newTokenMirror serves only below the token, links to its files by their whole addresses, and compresses unasked.
func newTokenMirror(t *testing.T) mirror {
	const base = "https://" + mirrorHost + "/" + pathToken
	files := mirrorFiles()
	files["/python/simple/greet/"] = `<a href="` + base + `/python/packages/greet-1.0-py3-none-any.whl">greet-1.0-py3-none-any.whl</a>`
	u := lab.NewUser(t)
	u.Env = append(u.Env, "PATH="+lab.Dir()+"/bin:"+systemPath(t))
	u.Write("../.config/pip/pip.conf", "[global]\nindex-url = "+base+"/python/simple\n")
	return mirror{u, u.Mock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch name, admitted := strings.CutPrefix(r.URL.Path, "/"+pathToken); {
		case !admitted || r.Header.Get("Range") != "":
			http.Error(w, "not admitted", http.StatusForbidden)
		case files[name] == "":
			http.Redirect(w, r, base+"/python/simple/greet/", http.StatusFound)
		default:
			w.Header().Set("Content-Type", "text/html")
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			_, _ = io.WriteString(packed, files[name])
			_ = packed.Close()
		}
	}))}
}

func TestATokenInARegistrysPathStaysAtTheGate(t *testing.T) {
	lab.Need(t, "pip3", "curl")
	m := newTokenMirror(t)
	const shown = "https://" + mirrorHost + "/" + pathPlaceholder + "/python/"
	result := m.Try(m.inRoom(`pip3 download --no-deps greet; cat ~/.config/pip/pip.conf; env; curl -isSL -r 40-50 `+shown+`moved`, "--allow", "@pypi")...)
	all := result.Stdout + result.Stderr + m.Must("room", "log", "--json")
	wantIn(t, all, "Successfully downloaded greet", "index-url = "+shown+"simple", `href="`+shown)
	wantNotIn(t, all, pathToken)
	if found := m.Try("grep", "-rl", pathToken, m.Home+"/.local/state"); found.Status != 1 {
		t.Errorf("the state holds the token: %+v", found)
	}

	// A wider rule changes nothing, and nothing is published with the token. A lock file may have the real address.
	known := strings.Replace(shown, pathPlaceholder, pathToken, 1)
	wantIn(t, m.Must(m.inRoom("curl -sS "+shown+"simple/greet/; curl -sS -X PUT "+shown+"upload", "--allow", "@pypi", "--allow", mirrorHost)...), "href", "not admitted")
	wantIn(t, m.Must(m.inRoom("curl -sS "+known+"simple/greet/", "--allow", "@pypi")...), "href")

	// A deny rule holds in both forms.
	for _, deny := range []string{"@pypi", mirrorHost + "/" + pathToken + "/**"} {
		said := m.Must(m.inRoom("curl -sS "+shown+"simple/greet/ "+known+"simple/greet/", "--allow", "@pypi", "--allow", mirrorHost, "--deny", deny)...)
		if strings.Count(said, "deny rule") != 2 || strings.Contains(said, pathToken) {
			t.Errorf("under --deny %s: %s", deny, said)
		}
	}
}

func TestALockFileWithATokensPlaceholderIsNotAppliedUnasked(t *testing.T) {
	m := newTokenMirror(t)
	m.Must(m.inRoom("grep index-url ~/.config/pip/pip.conf | tee uv.lock notes.md; echo https://"+mirrorHost+"/rooms/a > yarn.lock", "--allow", "@pypi")...)
	got := m.Try("room", "apply")
	if got.Status != 1 || strings.Count(got.Stderr, "look at") != 1 {
		t.Errorf("got %+v", got)
	}
	wantIn(t, got.Stderr, "look at uv.lock", "lock again outside")
}

func TestARunningRoomsGateLearnsARegistrysToken(t *testing.T) {
	lab.Need(t, "curl")
	m := newTokenMirror(t)
	m.Must(m.inRoom("sleep 600", "-d")...)
	t.Cleanup(func() { m.Try("room", "stop") })
	wantNotIn(t, m.Must("sh", "-c", "room allow @pypi 2>&1"), pathToken)
	wantIn(t, m.Must(m.inRoom("curl -sS https://"+mirrorHost+"/"+pathPlaceholder+"/python/simple/greet/")...), "href")
}

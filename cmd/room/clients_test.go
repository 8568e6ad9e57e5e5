//go:build linux

package main

import (
	"image/png"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/lab"
)

// N3: neither client obeys the proxy variables, and Java reads no PEM file.
func TestNodeAndJavaReachAHostWithASecret(t *testing.T) {
	t.Parallel()
	lab.Need(t, "node", "java", "keytool")
	u := lab.NewUser(t)
	mock := u.Mock(nil)
	u.Env = append(u.Env, "TOKEN=made-up-token-1234", "PATH="+systemPath(t))
	u.Write("Get.java", `class Get { public static void main(String[] args) throws Exception {
		java.net.URI.create(args[0]).toURL().openStream().transferTo(System.out); } }`)
	result := u.Try("room", "run", "-q", "--secret", "TOKEN@api.example.com", "--connect-to", "api.example.com:443="+mock.Addr, "sh", "-ec", `
		node -e 'fetch("https://api.example.com/node").then(r => r.text()).then(console.log)'
		java Get.java https://api.example.com/java
		keytool -list -cacerts -storepass changeit -alias room-0 2>&1`)
	if result.Status != 0 || result.Stderr != "" || strings.Count(mock.Seen(), "Authorization: Bearer made-up-token-1234") != 2 {
		t.Fatalf("%+v\n%s", result, mock.Seen())
	}
	wantIn(t, result.Stdout, "mock saw GET api.example.com /node", "mock saw GET api.example.com /java", "trustedCertEntry")
}

// T4. The page comes through terminated TLS. Chromium keeps its own sandbox unless it is root's, which it refuses.
func TestChromiumTakesAScreenshotAndUnixSocketsWork(t *testing.T) {
	t.Parallel()
	lab.Need(t, "chromium", "node", "curl")
	u := lab.NewUser(t)
	u.Env = append(u.Env, "PATH="+systemPath(t))
	mock := u.Mock(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<html style="background: #00ff00"></html>`)
	}))
	shot := u.Must("room", "run", "--allow", "GET site.example.com", "--connect-to", "site.example.com:443="+mock.Addr, "sh", "-ec", `
		[ $(id -u) != 0 ] || flag=--no-sandbox
		chromium $flag --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
			--screenshot=/tmp/shot.png https://site.example.com/ >&2
		cat /tmp/shot.png`)
	picture, err := png.Decode(strings.NewReader(shot))
	if err != nil {
		t.Fatal(err)
	}
	if r, g, b, _ := picture.At(50, 50).RGBA(); r != 0 || g != 0xffff || b != 0 {
		t.Errorf("the page is not the mock's: its colour is %x %x %x", r, g, b)
	}

	wantIn(t, u.Must("room", "run", "sh", "-ec", `for socket in /tmp/s ./s; do
		node -e 'require("http").createServer((q, r) => r.end(process.argv[1])).listen(process.argv[1])' $socket &
		until curl -s --unix-socket $socket http://localhost/; do sleep 0.05; done
	done`), "/tmp/s./s")
}

package gate

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAnEchoedSecretIsMasked(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Late")
			w.Header().Set("Echo", key)
			w.Header().Set("In-Name-"+key, "x")
			w.Header().Set("Set-Cookie", "session=from-the-service")
			var body io.Writer = w
			if encoding := r.URL.Path[1:]; encoding != "" {
				w.Header().Set("Content-Encoding", encoding)
				zipped := io.WriteCloser(gzip.NewWriter(w))
				if encoding == "deflate" {
					zipped = zlib.NewWriter(w)
				}
				defer zipped.Close()
				body = zipped
			}
			for _, chunk := range []string{"<" + key[:5], key[5:] + ">", key[:5]} {
				fmt.Fprint(body, chunk)
				_ = http.NewResponseController(w).Flush()
			}
			w.Header().Set("Late", key)
		}, "KEY@api.example.com")
		stars := strings.Repeat("*", len(key))
		for i, path := range []string{"/", "/gzip", "/deflate"} {
			if got := r.ask(h2, "GET", "https://api.example.com"+path); !strings.HasPrefix(got, "200 <"+stars+">"+key[:5]) || strings.Count(got, stars) != 3 ||
				strings.Contains(got, "In-Name") || strings.Contains(got, "session") {
				t.Errorf("%s gave %q", path, got)
			}
			if e := r.logged(i + 1)[i]; e.Masked != 4 || !slices.Equal(r.Summary().Echoes, []string{"api.example.com"}) {
				t.Errorf("%s was logged as %+v", path, e)
			}
		}
		if got := r.ask(h2, "GET", "https://api.example.com/br"); !strings.HasPrefix(got, "502") || strings.Contains(got, key) {
			t.Errorf("an encoding that cannot be searched gave %q", got)
		}
	})
}

func TestAnEchoedBasicPasswordIsMasked(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) },
		`secrets.s = {user = "me", routes = ["api.example.com"]}`)
	sent := base64.StdEncoding.EncodeToString([]byte("me:" + key))
	if got := r.ask(true, "GET", "https://api.example.com/"); !strings.HasPrefix(got, "200 Basic "+strings.Repeat("*", len(sent)-2)) || !strings.Contains(r.mock.Seen(), "Basic "+sent) {
		t.Errorf("got %q, and the mock saw\n%s", got, r.mock.Seen())
	}
}

// The mock says no more until its first message has arrived.
func TestAMessageThatEndsLikeASecretsStartIsNotHeldBack(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		arrived, first := make(chan struct{}), "home"+key[:streamSlack]
		r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, first)
			_ = http.NewResponseController(w).Flush()
			<-arrived
			fmt.Fprint(w, key[streamSlack:])
		}, "KEY@api.example.com")
		body := r.open(h2, "GET", "https://api.example.com/").Body
		must(io.ReadFull(body, make([]byte, len(first))))(t)
		close(arrived)
		if rest := must(io.ReadAll(body))(t); string(rest) != strings.Repeat("*", len(key)-streamSlack) {
			t.Errorf("the rest of the secret came as %q", rest)
		}
	})
}

func FuzzScrubber(f *testing.F) {
	f.Add("abab", "xababababx", uint8(3), uint8(0))
	f.Add("aabaab", "aaabaabaab", uint8(0), uint8(2))
	f.Fuzz(func(t *testing.T, needle, body string, size, slack uint8) {
		if needle == "" || strings.Contains(needle, "*") {
			return
		}
		s := &scrubber{input: strings.NewReader(body), secretValues: secretValues{[]byte(needle)}, slack: int(slack), count: new(atomic.Int64)}
		var got strings.Builder
		_, _ = io.CopyBuffer(&got, s, make([]byte, int(size)+1))
		want, shown := strings.ReplaceAll(body, needle, strings.Repeat("*", len(needle))), 0
		if got.Len() != len(want) || int(s.count.Load()) != strings.Count(body, needle) {
			t.Fatalf("got %q with %d masked, want %q", got.String(), s.count.Load(), want)
		}
		for i, b := range []byte(got.String()) {
			if b != want[i] && b != body[i] {
				t.Fatalf("got %q, want %q", got.String(), want)
			} else if b != want[i] {
				shown++
			}
		}
		if shown > int(slack)*int(s.count.Load()) {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	})
}

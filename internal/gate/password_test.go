package gate

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestTheProxyServesOnlyThoseWithItsPassword(t *testing.T) {
	r := newRig(t, nil, "http://api.example.com")
	r.Password = "made-up"
	basic := func(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }
	for _, request := range []string{"GET http://api.example.com/ HTTP/1.1", "CONNECT api.example.com:80 HTTP/1.1"} {
		for credential, want := range map[string]int{
			basic("room:made-up"): 200, "": 407, basic("room:"): 407, basic("room:made-up2"): 407, basic("made-up"): 407, "Bearer made-up": 407, "Basic !": 407,
		} {
			conn := r.dial(Proxy.Port())
			fmt.Fprintf(conn, "%s\r\nHost: api.example.com\r\nProxy-Authorization: %s\r\nAuthorization: %s\r\n\r\n", request, credential, basic("room:made-up"))
			if response := must(http.ReadResponse(bufio.NewReader(conn), nil))(t); response.StatusCode != want {
				t.Errorf("%s with %q: %s", request, credential, response.Status)
			}
		}
	}
	if seen := r.mock.Seen(); strings.Count(seen, "GET ") != 1 || strings.Contains(seen, "Proxy-") {
		t.Error(seen)
	}
}

func FuzzSOCKSPassword(f *testing.F) {
	const password, request = "made-up", "\x05\x01\x00\x03\x05a.com\x01\xbb"
	read := func(data []byte) error {
		_, _, err := readSOCKS(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(data), io.Discard}, password)
		return err
	}
	good := []byte("\x05\x02\x00\x02\x01\x04room\x07" + password + request)
	if err := read(good); err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	f.Add([]byte("\x05\x01\x00" + request))
	f.Add([]byte("\x05\x01\x02\x01\x04room\x00" + request))
	f.Fuzz(func(t *testing.T, data []byte) {
		if read(data) == nil && !bytes.Contains(data, []byte("\x07"+password)) {
			t.Errorf("%q got in", data)
		}
	})
}

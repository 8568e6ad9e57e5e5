package gate

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// scrubResponse masks real values that a service echoes. This is a tripwire: a value in another
// encoding passes, and so does one inside a WebSocket.
func (g *Gate) scrubResponse(r *http.Response) error {
	values := g.needles()
	values.maskHeader(r.Header)
	if r.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	body := &scrubber{Closer: r.Body, input: r.Body, needles: values, atEnd: func() { values.maskHeader(r.Trailer) }}
	switch encoding := strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ",")); {
	case encoding == "" || encoding == "identity" || r.ContentLength == 0 || r.Request.Method == http.MethodHead || r.StatusCode == http.StatusNotModified:
	case encoding == "gzip":
		plain, err := gzip.NewReader(r.Body)
		if err != nil {
			return err
		}
		body.input, r.ContentLength = plain, -1
		r.Header.Del("Content-Encoding")
		r.Header.Del("Content-Length")
	default:
		return fmt.Errorf("it answered in the encoding %q, which the gate did not ask for and cannot search for the secret", encoding)
	}
	r.Body = body
	return nil
}

type needles [][]byte

// needles lists the secrets, the longest first in case it contains another.
func (g *Gate) needles() needles {
	var ns needles
	for _, value := range g.Secrets {
		if value.Distinctive() {
			ns = append(ns, []byte(value.Reveal()))
		}
	}
	slices.SortFunc(ns, func(a, b []byte) int { return len(b) - len(a) })
	return ns
}

// mask overwrites each needle in place, so lengths stay true.
func (ns needles) mask(data []byte) {
	for _, needle := range ns {
		for rest := data; ; {
			i := bytes.Index(rest, needle)
			if i < 0 {
				break
			}
			copy(rest[i:], bytes.Repeat([]byte("*"), len(needle)))
			rest = rest[i+len(needle):]
		}
	}
}

func (ns needles) maskHeader(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			data := []byte(value)
			ns.mask(data)
			values[i] = string(data)
		}
	}
}

// undecided is the length of the longest end of data that could be the start of a needle.
func (ns needles) undecided(data []byte) int {
	longest := 0
	for _, needle := range ns {
		for n := min(len(needle)-1, len(data)); n > longest; n-- {
			if bytes.HasSuffix(data, needle[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// A scrubber holds back only bytes that could begin a needle, so an event stream is not delayed.
type scrubber struct {
	io.Closer
	input   io.Reader
	needles needles
	atEnd   func()

	buffer []byte
	ready  int // how much of buffer is decided
	err    error
}

func (s *scrubber) Read(p []byte) (int, error) {
	for s.ready == 0 && s.err == nil && len(p) > 0 {
		var n int
		n, s.err = s.input.Read(p)
		s.buffer = append(s.buffer, p[:n]...)
		s.needles.mask(s.buffer)
		s.ready = len(s.buffer) - s.needles.undecided(s.buffer)
		if errors.Is(s.err, io.EOF) {
			s.ready = len(s.buffer)
			s.atEnd()
		}
	}
	if s.ready == 0 {
		return 0, s.err
	}
	n := copy(p, s.buffer[:s.ready])
	s.buffer, s.ready = s.buffer[:copy(s.buffer, s.buffer[n:])], s.ready-n
	return n, nil
}

// finalOnly drops informational responses, which the proxy would pass on before anything is scrubbed.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

package gate

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agent-room/room/internal/policy"
)

// scrub masks real values that a service echoes, and gives the body to relay. This is a tripwire: a value in
// another encoding passes.
func (g *Gate) scrub(x *exchange, r *http.Response) (io.ReadCloser, error) {
	values := g.secretValues()
	x.masked.Add(values.maskHeader(r.Header))
	if len(x.Grants) > 0 {
		r.Header.Del("Set-Cookie") // a session is a credential too
	}
	s := &scrubber{input: r.Body, secretValues: values, count: &x.masked}
	if r.StatusCode == http.StatusSwitchingProtocols {
		s.slack = streamSlack
		return withReader(r.Body, s), nil
	} else if r.ContentLength < 0 {
		s.slack = streamSlack
	}
	encoding := strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ","))
	switch {
	case encoding == "" || encoding == "identity" || r.ContentLength == 0 || x.Method == http.MethodHead || r.StatusCode == http.StatusNotModified:
	case len(x.Grants) == 1 && x.Grants[0].AWS != nil: // a stored object's own encoding; the key that signs is never sent
	case decoders[encoding] != nil:
		s.input, r.ContentLength = &lazyDecoder{open: decoders[encoding], input: r.Body}, -1
		r.Header.Del("Content-Encoding")
		r.Header.Del("Content-Length")
	default:
		return nil, fmt.Errorf("it answered in an encoding that the gate did not ask for and cannot search for the secret: %q", encoding)
	}
	body := r.Body
	return withReader(closer(func() error {
		defer func() { x.masked.Add(values.maskHeader(r.Trailer)) }() // they are there by now, and are passed on next
		return body.Close()
	}), s), nil
}

type closer func() error

func (c closer) Close() error { return c() }

var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"x-gzip":  func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	"deflate": func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
}

// A lazyDecoder lets a stream's header go out before its first event has come.
type lazyDecoder struct {
	open           func(io.Reader) (io.Reader, error)
	input, decoded io.Reader
}

func (d *lazyDecoder) Read(p []byte) (n int, err error) {
	if d.decoded == nil {
		if d.decoded, err = d.open(d.input); err != nil {
			return 0, err
		}
	}
	if n, err = d.decoded.Read(p); errors.Is(err, io.EOF) {
		_, _ = io.CopyN(io.Discard, d.input, bufferSize) // to reach the trailers
	}
	return n, err
}

// secretValues are the texts that the gate masks in responses and in its log.
type secretValues [][]byte

// secretValues lists the texts to mask: each secret, plain and as Basic authentication sends it. The longest comes first, in
// case it contains another.
func (g *Gate) secretValues() secretValues {
	var secrets secretValues
	for name, credential := range g.Secrets {
		for _, value := range credential.Values() {
			if value.Distinctive() {
				secrets = append(secrets, []byte(value.Reveal()))
			}
			for _, user := range g.users[name] {
				secrets = append(secrets, []byte(strings.TrimRight(asSent(user, value), "=")))
			}
		}
	}
	secrets = slices.DeleteFunc(secrets, func(text []byte) bool { return len(text) < 8 })
	slices.SortFunc(secrets, func(a, b []byte) int { return len(b) - len(a) })
	return secrets
}

// mask overwrites each secret value in place, so lengths stay true.
func (secrets secretValues) mask(data []byte) (found int64) {
	for _, text := range secrets {
		for rest := data; ; found++ {
			i := bytes.Index(rest, text)
			if i < 0 {
				break
			}
			copy(rest[i:], bytes.Repeat([]byte("*"), len(text)))
			rest = rest[i+len(text):]
		}
	}
	return found
}

func (secrets secretValues) maskString(s string) string {
	data := []byte(s)
	secrets.mask(data)
	return string(data)
}

func (secrets secretValues) maskHeader(header http.Header) (found int64) {
	for name, values := range header {
		if slices.ContainsFunc(secrets, func(text []byte) bool {
			return len(name) >= len(text) && strings.Contains(strings.ToLower(name), strings.ToLower(string(text)))
		}) {
			delete(header, name)
			found++
		}
		for i, value := range values {
			data := []byte(value)
			if n := secrets.mask(data); n > 0 {
				values[i] = string(data)
				found += n
			}
		}
	}
	return found
}

// undecided is the length of the longest end of data that could be the start of a secret value.
func (secrets secretValues) undecided(data []byte) int {
	longest := 0
	for _, text := range secrets {
		for n := min(len(text)-1, len(data)); n > longest; n-- {
			if data[len(data)-n] == text[0] && bytes.HasSuffix(data, text[:n]) {
				longest = n
			}
		}
	}
	return longest
}

// streamSlack is how much of a secret's start a stream does not wait on. A message that ends in its first
// letter is common, and the service may say no more until the room has answered that message.
const streamSlack = 3

// A scrubber holds back only bytes that could begin a secret value, so an event stream is not delayed.
type scrubber struct {
	input        io.Reader
	secretValues secretValues
	slack        int // a start of a secret value this short goes out, and the rest is masked if it comes
	count        *atomic.Int64

	buffer      []byte
	sent, ready int // how much of buffer has gone out, and how much may go out
	keep        int // its undecided end
	err         error
}

func (s *scrubber) Read(p []byte) (int, error) {
	for s.sent == s.ready && s.err == nil && len(p) > 0 {
		done := len(s.buffer) - s.keep
		s.buffer, s.sent = s.buffer[:copy(s.buffer, s.buffer[done:])], s.sent-done
		var n int
		n, s.err = s.input.Read(p)
		s.buffer = append(s.buffer, p[:n]...)
		s.count.Add(s.secretValues.mask(s.buffer))
		s.keep = s.secretValues.undecided(s.buffer)
		s.ready = max(s.sent, len(s.buffer)-s.keep)
		if errors.Is(s.err, io.EOF) || s.keep <= s.slack {
			s.ready = len(s.buffer)
		}
	}
	if s.sent == s.ready {
		return 0, s.err
	}
	n := copy(p, s.buffer[s.sent:s.ready])
	s.sent += n
	return n, nil
}

// basicUsers lists, for each secret, the users as whose password it is sent.
func basicUsers(grants []policy.Grant) map[string][]string {
	users := map[string][]string{}
	for _, grant := range grants {
		if grant.User != "" {
			users[grant.Name] = append(users[grant.Name], grant.User)
		}
		if grant.Git != nil {
			users[grant.Name] = append(users[grant.Name], grant.Git.User)
		}
	}
	return users
}

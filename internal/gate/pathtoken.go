package gate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/policy"
)

// A PathToken is the start of a registry's path that holds a token. The room, its rules and its log have a placeholder there.
// The gate puts the token into requests that download, and takes it out of their responses, whose links have it too.
type PathToken struct {
	policy.Target
	real, shown string // escaped, and alike but for segments of the same length
}

// NewPathToken takes an address with its token, and with the placeholder.
func NewPathToken(address, shown string) (PathToken, error) {
	u, err := url.Parse(shown)
	if err != nil || len(address) != len(shown) {
		return PathToken{}, fmt.Errorf("the registry %.200q is not a plain http or https address; correct it in the tool's settings", shown)
	}
	start := len(u.Scheme + "://" + u.Host)
	t := PathToken{Target: policy.Target{Scheme: policy.Scheme(u.Scheme)}, real: address[start:], shown: shown[start:]}
	t.Endpoint, err = policy.ParseEndpoint(u.Host, t.Scheme.DefaultPort())
	return t, err
}

func (g *Gate) pathTokensAt(target policy.Target) []PathToken {
	if g.PathTokens == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.PathTokens()), func(t PathToken) bool { return t.Target != target })
}

// A tokenRequest is a request below a PathToken.
type tokenRequest struct {
	PathToken
	rest string // of its escaped path
}

// findPathToken notes the token that a request is below, in either form: a lock file of the project's may have the real one.
// The request is judged in its real form if a rule of the user's decides on that, and otherwise with the placeholder.
func (g *Gate) findPathToken(x *exchange) error {
	p, err := g.current()
	if err != nil {
		return err
	}
	path := x.r.URL.EscapedPath()
	for _, t := range g.pathTokensAt(x.Target) {
		isBelow := strings.HasPrefix(path+"/", t.shown+"/") || strings.HasPrefix(path+"/", t.real+"/")
		if isBelow && (x.token == nil || len(t.shown) > len(x.token.shown)) {
			x.token = &tokenRequest{t, path[len(t.shown):]}
		}
	}
	if x.token == nil {
		return nil
	}
	x.entry.Path = x.token.shown + x.token.rest
	realPath, errReal := policy.ParsePath(x.token.real + x.token.rest)
	shownPath, errShown := policy.ParsePath(x.entry.Path)
	if err := errors.Join(errReal, errShown); err != nil {
		return err
	}
	x.Path = realPath
	switch v := p.Request(x.Request); {
	case v.Action != policy.Refuse:
	case v.Missing == "": // its reason may quote a rule that has the token
		return refusal{Reason: "a deny rule closes this registry, or its secret has ended"}
	default:
		x.Path = shownPath
	}
	return nil
}

// sendWithPathToken is send for any request. One that could publish gets no token, whatever rule allows it.
func (g *Gate) sendWithPathToken(x *exchange, out *http.Request) (*http.Response, error) {
	t := x.token
	if t == nil {
		return g.send(x, out)
	}
	if x.Method == http.MethodGet || x.Method == http.MethodHead || x.Method == http.MethodPost && strings.HasSuffix(t.rest, "/git-upload-pack") {
		out.URL.RawPath = t.real + t.rest
		out.URL.Path, _ = url.PathUnescape(out.URL.RawPath) // it has been parsed
	}
	// The response is searched, so it has to be readable and whole.
	out.Header.Set("Accept-Encoding", "identity")
	for _, name := range []string{"Range", "Request-Range", "Upgrade"} {
		out.Header.Del(name)
	}
	received, err := g.send(x, out)
	if err != nil {
		return nil, err
	}
	response, err := t.conceal(*received, x.Method == http.MethodHead)
	if err != nil {
		received.Body.Close()
	}
	return response, err
}

// conceal gives a response with the placeholder wherever it had the token, and with no trailers.
func (t PathToken) conceal(r http.Response, isHead bool) (*http.Response, error) {
	r.Trailer = nil
	r.Header.Del("Accept-Ranges")
	r.Header.Del("Set-Cookie")
	swaps := t.swaps()
	for _, values := range r.Header {
		for i, value := range values {
			values[i] = string(swaps.apply([]byte(value)))
		}
	}
	var body io.Reader = r.Body
	switch encoding := strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ",")); {
	case r.StatusCode == http.StatusSwitchingProtocols:
		return nil, errors.New("it switched protocols unasked")
	case encoding == "" || encoding == "identity" || r.ContentLength == 0 || isHead || r.StatusCode == http.StatusNotModified:
	case decoders[encoding] != nil:
		body, r.ContentLength = &lazyDecoder{open: decoders[encoding], input: body}, -1
		r.Header.Del("Content-Encoding")
		r.Header.Del("Content-Length")
	default:
		return nil, errors.New("it answered in an encoding that the gate did not ask for and cannot search for the token")
	}
	r.Body = withReader(r.Body, &swapper{input: body, swaps: swaps})
	return &r, nil
}

// A swap is a text and its replacement, which has the same length.
type swap struct{ from, to []byte }

// swaps are applied in order, the longest first.
type swaps []swap

func (t PathToken) swaps() (all swaps) {
	shown := strings.Split(t.shown, "/")
	for i, token := range strings.Split(t.real, "/") {
		if token == shown[i] {
			continue
		}
		all = append(all, swap{[]byte(token), []byte(shown[i])})
		if plain, err := url.PathUnescape(token); err == nil && plain != token {
			all = append(all, swap{[]byte(plain), []byte(shown[i][:len(plain)])})
		}
	}
	slices.SortFunc(all, func(a, b swap) int { return len(b.from) - len(a.from) }) // in case one contains another
	return all
}

// apply changes data in place.
func (all swaps) apply(data []byte) []byte {
	for _, swap := range all {
		for rest := data; ; {
			i := bytes.Index(rest, swap.from)
			if i < 0 {
				break
			}
			rest = rest[i+copy(rest[i:], swap.to):]
		}
	}
	return data
}

// A swapper applies swaps to a stream. It holds back as much as could be the start of a text.
type swapper struct {
	input  io.Reader
	swaps  swaps
	buffer []byte
	err    error
}

func (s *swapper) Read(p []byte) (int, error) {
	held := len(s.swaps[0].from) - 1
	for len(s.buffer) <= held && s.err == nil && len(p) > 0 {
		var n int
		n, s.err = s.input.Read(p)
		s.buffer = s.swaps.apply(append(s.buffer, p[:n]...))
	}
	if errors.Is(s.err, io.EOF) {
		held = 0
	}
	if len(s.buffer) <= held {
		return 0, s.err
	}
	n := copy(p, s.buffer[:len(s.buffer)-held])
	s.buffer = s.buffer[:copy(s.buffer, s.buffer[n:])]
	return n, nil
}

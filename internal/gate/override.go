package gate

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/policy"
)

// With these, frameworks let a request claim another method or path than it was judged by.
var (
	overrideHeaders    = []string{"x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"}
	overrideParameters = []string{"_method", "$method", "$httpmethod", "x-http-method-override"}
)

func checkOverrides(r *http.Request) error {
	for name := range r.Header {
		if name = foldHeader(name); slices.Contains(overrideHeaders, name) {
			return refusal{Reason: "the header " + http.CanonicalHeaderKey(name) + " could change the request's method or path"}
		}
	}
	for _, name := range overrideParameters {
		if r.URL.RawQuery != "" && withoutParameters(r.URL.RawQuery, []string{name}) != r.URL.RawQuery {
			return refusal{Reason: "the parameter " + name + " could change the request's method"}
		}
	}
	return nil
}

// foldHeader reads a name as the most forgiving server does.
func foldHeader(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// foldParameter does that for a parameter. PHP drops leading spaces, and reads a dot as an underscore.
func foldParameter(escaped string) string {
	name, _ := url.QueryUnescape(escaped)
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), "\x00")
	return strings.ReplaceAll(strings.ToLower(name), ".", "_")
}

// withoutParameters drops the named parameters and leaves the rest of the query byte for byte.
func withoutParameters(query string, names []string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		return slices.ContainsFunc(strings.Split(pair, ";"), func(pair string) bool {
			name, _, _ := strings.Cut(pair, "=")
			return slices.Contains(names, foldParameter(name))
		})
	}), "&")
}

// isForm reports whether a server may read the body as a form. Some take one with no type for that.
func isForm(r *http.Request) bool {
	kind := strings.ToLower(strings.Join(r.Header.Values("Content-Type"), ","))
	return r.Method == http.MethodPost && (kind == "" || strings.Contains(kind, "application/x-www-form-urlencoded"))
}

// methodMatters reports whether another method would have had a lesser verdict.
func methodMatters(p policy.Policy, q policy.Request, v policy.Verdict) bool {
	return slices.ContainsFunc([]string{http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete}, func(method string) bool {
		q.Method = method
		other := p.Request(q)
		return other.Action == policy.Refuse || !slices.EqualFunc(other.Grants, v.Grants, func(a, b policy.Grant) bool { return a.Name == b.Name })
	})
}

// A formGuard breaks off a form before the value of a _method field, so the service never gets a whole request.
type formGuard struct {
	input   io.Reader
	name    []byte
	inValue bool
}

func (g *formGuard) Read(p []byte) (int, error) {
	const longest = 3 * len("_method\x00") // every byte escaped
	n, err := g.input.Read(p)
	for _, b := range p[:n] {
		switch {
		case b == '&' || b == ';':
			g.name, g.inValue = g.name[:0], false
		case g.inValue:
		case b == '=':
			if g.inValue = true; foldParameter(string(g.name)) == "_method" {
				return 0, refusal{Reason: "the form's field _method could change the request's method"}
			}
		case len(g.name) < longest:
			if g.name = append(g.name, b); slices.Contains([]string{" ", "+", "%20"}, string(g.name)) {
				g.name = g.name[:0]
			}
		}
	}
	return n, err
}

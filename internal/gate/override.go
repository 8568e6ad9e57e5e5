package gate

import (
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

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

// foldHeader normalises a header's name as the most forgiving server does.
func foldHeader(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// foldParameter normalises a parameter's name as the most forgiving server does. PHP drops leading spaces, and reads a dot as
// an underscore.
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

// methodMatters reports whether another method would have had a lesser verdict.
func methodMatters(p policy.Policy, q policy.Request, v policy.Verdict) bool {
	return slices.ContainsFunc([]string{http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete}, func(method string) bool {
		q.Method = method
		other := p.Request(q)
		return other.Action == policy.Refuse || !policy.SameGrants(other, v)
	})
}

// A guard is shown each byte of a form, and reports when a field named _method is about to get its value.
type guard func(byte) bool

// formGuard returns the guard for a body that a server may read as a form, or nil. Some servers read a body with no type as a
// form.
func formGuard(r *http.Request) guard {
	switch kind := strings.ToLower(strings.Join(r.Header.Values("Content-Type"), ",")); {
	case r.Method != http.MethodPost:
	case strings.Contains(kind, "multipart/"):
		return multipartGuard()
	case kind == "" || strings.Contains(kind, "application/x-www-form-urlencoded"):
		return urlEncodedGuard()
	}
	return nil
}

// guarded is a body that fails as soon as its guard finds an override, so the service never gets a whole request.
type guarded struct {
	input io.Reader
	guard guard
}

func (g guarded) Read(p []byte) (int, error) {
	n, err := g.input.Read(p)
	if slices.ContainsFunc(p[:n], g.guard) {
		return 0, refusal{Reason: "the form's field _method could change the request's method"}
	}
	return n, err
}

func urlEncodedGuard() guard {
	const longest = 3 * len("_method\x00") // every byte escaped
	var name []byte
	inValue := false
	return func(b byte) bool {
		switch {
		case b == '&' || b == ';':
			name, inValue = name[:0], false
		case inValue:
		case b == '=':
			inValue = true
			return foldParameter(string(name)) == "_method"
		case len(name) < longest:
			name = append(name, b)
			if slices.Contains([]string{" ", "+", "%20"}, string(name)) {
				name = name[:0]
			}
		}
		return false
	}
}

var namesMethod = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)[;\s]name\*?\s*=\s*([^\s;"]*'')?["']?\s*([_.]|%5f)method["';\s\x00]`)
})

// multipartGuard reads from each Content-Disposition to the end of that part's header, and takes one too long to read for an override.
func multipartGuard() guard {
	const start, longest = "\ncontent-disposition:", 16 << 10
	var header []byte
	return func(b byte) bool {
		if len(header) < len(start) {
			if b|0x20 == start[len(header)]|0x20 && (len(header) > 0 || b == '\n') {
				header = append(header, b)
			} else if header = header[:0]; b == '\n' {
				header = append(header, b)
			}
			return false
		}
		if b == '\\' || b == '\r' {
			return false
		}
		if b != '\n' || header[len(header)-1] != '\n' {
			header = append(header, b)
			return len(header) > longest
		}
		defer func() { header = append(header[:0], b) }()
		return namesMethod().Match(header)
	}
}

package gate

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/policy"
)

// The slots in which APIs take credentials. On a host with a secret they carry nothing of the room's:
// with a key of its own, a workload could send the project to its own account there.
var (
	credentialHeaders = []string{
		"authorization", "proxy-authorization", "x-authorization", "cookie",
		"api-key", "apikey", "x-api-key", "x-apikey", "x-api-token", "x-goog-api-key", "ocp-apim-subscription-key",
		"x-auth-token", "x-auth-key", "x-access-token", "private-token", "job-token", "deploy-token",
		"x-amz-security-token", "x-vault-token",
	}
	credentialParameters = []string{
		"key", "api_key", "apikey", "api-key", "subscription-key",
		"token", "access_token", "auth_token", "oauth_token", "private_token", "job_token",
	}
)

// broker takes the room's credentials out of a request and puts in those of the grants. It never
// substitutes in a URL or a body, from where a service could hand the value back.
func (g *Gate) broker(out *http.Request, grants []policy.Grant) {
	for name := range out.Header {
		if slices.Contains(credentialHeaders, foldHeader(name)) {
			delete(out.Header, name)
		}
	}
	out.Trailer = nil
	out.URL.RawQuery = withoutParameters(out.URL.RawQuery, credentialParameters)
	for _, grant := range slices.Backward(grants) { // the first grant for a header wins
		out.Header.Set(grant.Header, grant.Prefix+g.Secrets[grant.Var].Reveal())
	}
	// The response is searched for the secret, so it has to be readable.
	out.Header.Set("Accept-Encoding", "identity")
	out.Header.Del("Sec-Websocket-Extensions")
}

// foldHeader reads a name as the most forgiving server does.
func foldHeader(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// withoutParameters drops the named parameters and leaves the rest of the query byte for byte.
func withoutParameters(query string, names []string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		return slices.ContainsFunc(strings.Split(pair, ";"), func(pair string) bool {
			name, _, _ := strings.Cut(pair, "=")
			name, _ = url.QueryUnescape(name)
			return slices.Contains(names, strings.ToLower(name))
		})
	}), "&")
}

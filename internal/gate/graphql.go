package gate

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/agent-room/room/internal/graphql"
	"github.com/agent-room/room/internal/policy"
)

// checkGraphQL says why a request is not one GraphQL query. It leaves the body to be read from its start.
func checkGraphQL(r *http.Request) error {
	if err := graphql.CheckHeader(r); err != nil {
		return err
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, graphql.MaxBody+1))
	r.Body = withReader(r.Body, io.MultiReader(bytes.NewReader(start), r.Body))
	if err != nil {
		return err
	}
	return graphql.CheckBody(start)
}

// dropNoToken makes a request anonymous if its client has only policy.NoToken, which the service would reject.
func dropNoToken(header http.Header) {
	if hasNoToken(header) {
		header.Del("Authorization")
	}
}

func hasNoToken(header http.Header) bool {
	_, password, _ := (&http.Request{Header: header}).BasicAuth()
	return password == policy.NoToken || strings.HasSuffix(header.Get("Authorization"), " "+policy.NoToken)
}

// needsToken explains why a service has turned down a query that had no credential. GitHub speaks only of a rate limit.
func needsToken(x *exchange, r *http.Response) error {
	rejected := r.StatusCode == http.StatusUnauthorized || r.StatusCode == http.StatusForbidden
	if !rejected || !x.GraphQL || len(x.Grants) > 0 || !hasNoToken(x.r.Header) {
		return nil
	}
	return refusal{Reason: "the service takes no GraphQL query without a token; the user can lend one for queries alone, " +
		"by starting the room with --secret 'GH_TOKEN@GRAPHQL " + x.Authority() + x.r.URL.EscapedPath() + "'"}
}

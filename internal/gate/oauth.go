package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// maxSmallBody is the most that is kept of a request to send it again, or to answer it.
const maxSmallBody = 64 << 10

// sendWithToken adds an access token. If the service turns that down early, a small request goes again with a new one.
func (g *Gate) sendWithToken(x *exchange, grant policy.Grant, out *http.Request, next roundTripper) (*http.Response, error) {
	var body []byte
	repeatable := out.Body == nil || out.ContentLength > 0 && out.ContentLength <= maxSmallBody
	if repeatable && out.Body != nil {
		var err error
		if body, err = io.ReadAll(out.Body); err != nil {
			return nil, err
		}
	}
	attempt := func(token secret.Value) (*http.Response, error) {
		again := out.Clone(out.Context())
		setCredential(again.Header, grant.Key, token)
		if body != nil {
			again.Body = io.NopCloser(bytes.NewReader(body))
		}
		return next(again)
	}
	token, err := g.accessToken(out.Context(), grant, secret.Value{})
	if err != nil {
		return nil, err
	}
	response, err := attempt(token)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	newer, err := g.accessToken(out.Context(), grant, token)
	if err != nil || !repeatable || newer.Reveal() == token.Reveal() || !g.ledger.again(x.Grants) {
		return response, nil //nolint:nilerr // the service's own answer says more
	}
	response.Body.Close()
	return attempt(newer)
}

func (g *Gate) accessToken(ctx context.Context, grant policy.Grant, rejected secret.Value) (secret.Value, error) {
	token, err := g.Secrets[grant.Name].Tokens.Access(ctx, rejected, func(refresh secret.Value) (secret.Issued, error) { return g.refresh(grant, refresh) })
	if err != nil && ctx.Err() == nil {
		err = refusal{Reason: g.secretValues().maskString(fmt.Sprintf("the secret %s could not be refreshed: %v", grant.Name, err))}
	}
	return token, err
}

// answerToken plays the token endpoint for a client in the room. Nothing goes upstream, so no real token can come back.
func (g *Gate) answerToken(x *exchange) error {
	body, err := io.ReadAll(io.LimitReader(x.r.Body, maxSmallBody))
	if err != nil {
		return err
	}
	asked := readFields(body)
	if asked["grant_type"] != "refresh_token" {
		return refusal{Reason: "at a secret's token endpoint the room can only refresh, since a new login would bring real tokens in"}
	}
	grant := x.Grants[max(0, slices.IndexFunc(x.Grants, func(grant policy.Grant) bool {
		_, refresh := g.Placeholder(grant)
		return refresh == asked["refresh_token"]
	}))]
	answer := struct {
		AccessToken  string `json:"access_token"`
		RefreshToken string `json:"refresh_token"`
		TokenType    string `json:"token_type"`
		ExpiresIn    int    `json:"expires_in"`
	}{TokenType: "Bearer", ExpiresIn: 3600}
	answer.AccessToken, answer.RefreshToken = g.Placeholder(grant)
	data, _ := json.Marshal(answer)
	x.entry.Secrets = []string{grant.Name}
	x.reply("application/json", data)
	return nil
}

// reply answers in the service's place.
func (x *exchange) reply(contentType string, body []byte) {
	x.w.Header().Set("Content-Type", contentType)
	x.w.Header().Set("Cache-Control", "no-store")
	n, _ := x.w.Write(body) // a client that has gone needs no answer
	x.entry.Status = http.StatusOK
	x.received.Store(int64(n))
}

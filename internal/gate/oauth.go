package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// maxSmallBody is the most that is kept of a request to send it again, or to answer it.
const maxSmallBody = 64 << 10

// sendWithToken adds an access token. If the service turns that down early, a small request goes again with a new one.
func (g *Gate) sendWithToken(grant policy.Grant, out *http.Request, next roundTripper) (*http.Response, error) {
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
		if setCredential(again.Header, grant.Key, token); body != nil {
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
	if err != nil || !repeatable || newer.Reveal() == token.Reveal() {
		return response, nil //nolint:nilerr // the service's own answer says more
	}
	response.Body.Close()
	return attempt(newer)
}

func (g *Gate) accessToken(ctx context.Context, grant policy.Grant, rejected secret.Value) (secret.Value, error) {
	token, err := g.Secrets[grant.Name].Tokens.Access(ctx, rejected, func(refresh secret.Value) (secret.Issued, error) { return g.refresh(grant, refresh) })
	if err != nil && ctx.Err() == nil {
		err = refusal{Reason: g.needles().maskString(fmt.Sprintf("the secret %s could not be refreshed: %v", grant.Name, err))}
	}
	return token, err
}

// refresh outlasts the request that needed it, since its answer may hold the only refresh token that still works.
func (g *Gate) refresh(grant policy.Grant, refresh secret.Value) (secret.Issued, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	config := oauth2.Config{
		ClientID: grant.OAuth.ClientID, ClientSecret: g.Secrets[grant.Name].ClientSecret.Reveal(),
		Endpoint: oauth2.Endpoint{TokenURL: grant.OAuth.Endpoint.URL()},
	}
	if config.ClientSecret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport: g.transport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	token, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh.Reveal()}).Token()
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text may hold a token, in any encoding
		problem := fmt.Sprint("its endpoint answered ", answer.Response.StatusCode)
		if code := answer.ErrorCode; code != "" && len(code) <= 32 && strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") == "" {
			problem += " " + code
		}
		return secret.Issued{}, errors.New(problem + "; if the login has ended, log in again and give the secret the new refresh token")
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		return secret.Issued{}, failure.Err
	} else if err != nil {
		return secret.Issued{}, errors.New("its endpoint's answer holds no access token; check token_url")
	}
	return secret.Issued{Access: secret.New(token.AccessToken), Refresh: secret.New(token.RefreshToken), Expiry: token.Expiry}, nil
}

// answerToken plays the token endpoint for a client in the room. Nothing goes upstream, so no real token can come back.
func (g *Gate) answerToken(x *exchange) error {
	body, err := io.ReadAll(io.LimitReader(x.r.Body, maxSmallBody))
	if err != nil {
		return err
	}
	var asked struct {
		GrantType    string `json:"grant_type"`
		RefreshToken string `json:"refresh_token"`
	}
	if json.Unmarshal(body, &asked) != nil {
		form, _ := url.ParseQuery(string(body))
		asked.GrantType, asked.RefreshToken = form.Get("grant_type"), form.Get("refresh_token")
	}
	if asked.GrantType != "refresh_token" {
		return refusal{Reason: "at a secret's token endpoint the room can only refresh, since a new login would bring real tokens in"}
	}
	grant := x.Grants[max(0, slices.IndexFunc(x.Grants, func(grant policy.Grant) bool {
		_, refresh := g.Placeholder(grant)
		return refresh == asked.RefreshToken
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

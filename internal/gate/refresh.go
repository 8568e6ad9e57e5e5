package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// refresh trades a refresh token for new tokens. It outlasts the request that needed it, since the answer may hold the only
// refresh token that still works. For the same reason it reads the answer more leniently than OAuth libraries do, and returns
// what it found even with an error.
func (g *Gate) refresh(grant policy.Grant, refresh secret.Value) (secret.Issued, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	hasSecret := g.Secrets[grant.Name].ClientSecret.Reveal() != ""
	status, fields, err := g.askForTokens(ctx, grant, refresh, hasSecret)
	if hasSecret && (status == http.StatusUnauthorized || status == http.StatusBadRequest) && fields["error"] != "invalid_grant" {
		status, fields, err = g.askForTokens(ctx, grant, refresh, false) // some services take a client's secret only in the body
	}
	if err != nil {
		return secret.Issued{}, err
	}
	issued := secret.Issued{Access: secret.New(fields["access_token"]), Refresh: secret.New(fields["refresh_token"])}
	if seconds, err := strconv.ParseFloat(fields["expires_in"], 64); err == nil && seconds > 0 && seconds < 1e9 {
		issued.Expiry = time.Now().Add(time.Duration(seconds * float64(time.Second)))
	}
	switch code := fields["error"]; {
	case status/100 != 2 || code != "" && fields["access_token"] == "":
		problem := fmt.Sprint("its endpoint answered ", status)
		if code != "" && len(code) <= 32 && strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") == "" { // other text may hold a token
			problem += " " + code
		}
		return secret.Issued{}, errors.New(problem + "; if the login has ended, log in again, and start the room again with the new login")
	case fields["access_token"] == "" || issued.Access.CheckLine() != nil:
		return secret.Issued{Refresh: issued.Refresh}, errors.New("its endpoint's answer holds no access token; check token_url")
	}
	return issued, nil
}

func (g *Gate) askForTokens(ctx context.Context, grant policy.Grant, refresh secret.Value, basic bool) (status int, fields map[string]string, err error) {
	id := grant.OAuth.ClientID
	password := g.Secrets[grant.Name].ClientSecret.Reveal()
	form, err := tokenForm(grant.OAuth, refresh)
	if err != nil {
		return 0, nil, err
	}
	for name, value := range map[string]string{"client_id": id, "client_secret": password} {
		if value != "" && !basic {
			form.Set(name, value)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, grant.OAuth.Endpoint.URL(), strings.NewReader(form.Encode()))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if basic {
		request.SetBasicAuth(url.QueryEscape(id), url.QueryEscape(password))
	}
	response, err := g.transport().RoundTrip(request)
	if err != nil {
		return 0, nil, errors.New(unquoted(err))
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxSmallBody)) // what has come may be enough
	return response.StatusCode, readFields(body), nil
}

// readFields reads a JSON object or a form, whatever type it is said to have.
func readFields(body []byte) map[string]string {
	fields := map[string]string{}
	var object map[string]json.RawMessage
	if json.Unmarshal(body, &object) != nil {
		form, _ := url.ParseQuery(strings.TrimSpace(string(body)))
		for name := range form {
			fields[name] = form.Get(name)
		}
	}
	for name, raw := range object {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw)
		}
		fields[name] = value
	}
	return fields
}

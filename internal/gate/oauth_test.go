package gate

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agent-room/room/internal/lab"
	"github.com/agent-room/room/internal/secret"
)

const login = `secrets.s = {routes = ["api.example.com/v1/**"], oauth = {token_url = "other.example.com/oauth/token", client_id = "app"}}`

func TestTheRoomGetsOnlyPlaceholdersFromATokenEndpoint(t *testing.T) {
	bothVersions(t, func(t *testing.T, h2 bool) {
		r := newRig(t, lab.NewIssuer(key, time.Hour).ServeHTTP, login, "other.example.com")
		for _, body := range []string{"grant_type=refresh_token&refresh_token=s-refresh", `{"grant_type": "refresh_token"}`} {
			if got := r.post(h2, "https://other.example.com/oauth/token", body); !strings.HasPrefix(got, `200 {"access_token":"s-access","refresh_token":"s-refresh"`) {
				t.Errorf("%s got %q", body, got)
			}
		}
		for path, body := range map[string]string{"/oauth/token": "grant_type=authorization_code", "/OAuth//token/": "grant_type=refresh_token", "/oauth%2ftoken;x": "grant_type=refresh_token"} {
			if got := r.post(h2, "https://other.example.com"+path, body); !strings.HasPrefix(got, "403") {
				t.Errorf("%s got %q", path, got)
			}
		}
		if r.mock.Seen() != "" {
			t.Errorf("the mock saw\n%s", r.mock.Seen())
		}
		if got := r.ask(h2, "GET", "https://api.example.com/v1/echo"); !strings.HasPrefix(got, "200 Bearer ****") || strings.Contains(got, lab.IssuedPrefix) {
			t.Errorf("the API gave %q", got)
		}
	})
}

func TestATokenThatIsTurnedDownEarlyIsReplaced(t *testing.T) {
	t.Parallel()
	issuer := lab.NewIssuer(key, time.Hour)
	r := newRig(t, issuer.ServeHTTP, login)
	r.ask(true, "GET", "https://api.example.com/v1/x")
	issuer.Expire()
	lab.Eventually(t, "a new token", func() bool {
		return strings.HasPrefix(r.post(true, "https://api.example.com/v1/x", "body"), "200 ok body")
	})
	if issuer.Refreshes() != 2 {
		t.Errorf("refreshed %d times", issuer.Refreshes())
	}
}

func TestAFailedRefreshSaysSoAndShowsNoToken(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"answered 400 invalid_grant; if the login has ended": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error": "invalid_grant", "error_description": "%x"}`, key)
		},
		"answered 307": http.RedirectHandler("https://api.example.com/elsewhere", http.StatusTemporaryRedirect).ServeHTTP,
	} {
		r := newRig(t, handler, login)
		for range 3 {
			if got := r.ask(true, "GET", "https://api.example.com/v1/x"); !strings.Contains(got, want) || strings.Contains(got, fmt.Sprintf("%x", key)) {
				t.Errorf("got %q", got)
			}
		}
		if seen := r.mock.Seen(); strings.Contains(seen, "api.example.com") {
			t.Errorf("the mock saw\n%s", seen)
		}
	}
}

func TestATokenAnswerIsReadHoweverItIsWritten(t *testing.T) {
	for _, answer := range []string{
		`{"access_token": "made-up-access", "refresh_token": "next", "expires_in": 3599.5, "scope": ["a"]}`,
		`{"access_token": "made-up-access", "refresh_token": "next", "expires_in": "3600", "error": null}`,
		"access_token=made-up-access&refresh_token=next&expires_in=3600\n",
	} {
		r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
			if _, _, basic := r.BasicAuth(); basic || r.PostFormValue("client_secret") != "made-up-client" {
				w.WriteHeader(http.StatusUnauthorized)
			} else {
				fmt.Fprint(w, answer)
			}
		}, login)
		r.Secrets["s"] = secret.Credential{ClientSecret: secret.New("made-up-client")}
		got, err := r.refresh(r.policy.Grants[0], secret.New(key))
		if err != nil || got.Access.Reveal() != "made-up-access" || got.Refresh.Reveal() != "next" || time.Until(got.Expiry) < 50*time.Minute {
			t.Errorf("%s: got %+v, %v", answer, got, err)
		}
	}
}

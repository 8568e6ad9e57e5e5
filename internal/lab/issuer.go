package lab

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// IssuedPrefix starts every token that an Issuer makes.
const IssuedPrefix = "made-up-issued-"

// An Issuer is an OAuth service. A refresh token works once, and a second use ends the login. A refresh ends
// the access token before it. Its token endpoint is /oauth/token, and /v1/echo shows the credential that it got.
type Issuer struct {
	life time.Duration

	mu              sync.Mutex
	access, refresh string
	expiry          time.Time
	refreshes       int
}

// NewIssuer makes one whose access tokens last for life.
func NewIssuer(firstRefresh string, life time.Duration) *Issuer {
	return &Issuer{life: life, refresh: firstRefresh}
}

func (s *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch credential := r.Header.Get("Authorization"); {
	case r.URL.Path == "/oauth/token" && (s.refresh == "" || r.PostFormValue("refresh_token") != s.refresh):
		s.access, s.refresh = "", ""
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid_grant"}`)
	case r.URL.Path == "/oauth/token":
		s.access, s.refresh, s.expiry = IssuedPrefix+rand.Text(), IssuedPrefix+rand.Text(), time.Now().Add(s.life)
		s.refreshes++
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": %q, "token_type": "Bearer", "expires_in": %d}`, s.access, s.refresh, s.life/time.Second)
	case s.access == "" || credential != "Bearer "+s.access || time.Now().After(s.expiry):
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == "/v1/echo":
		fmt.Fprintln(w, credential, s.refresh)
	default:
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "ok %s\n", body)
	}
}

// Expire ends the access token before its time.
func (s *Issuer) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.access = ""
}

// Refreshes counts those that worked.
func (s *Issuer) Refreshes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refreshes
}

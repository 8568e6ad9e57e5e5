package gate

import (
	"crypto/subtle"
	"net/http"
	"time"
)

func matches(given, password string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(password)) == 1
}

// admits reports whether a request to the proxy has the password, and answers one that does not. It logs nothing, since such a
// request is not the room's.
func (g *Gate) admits(w http.ResponseWriter, r *http.Request) bool {
	if g.Password == "" {
		return true
	}
	_, given, _ := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth()
	if matches(given, g.Password) {
		return true
	}
	w.Header().Set("Proxy-Authenticate", `Basic realm="room"`)
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)) // or a body that never comes would hold its place
	http.Error(w, "room: this proxy serves one room; use the address in its HTTPS_PROXY, with the password.", http.StatusProxyAuthRequired)
	return false
}

package verify

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// The mock's names are under a domain that is reserved never to resolve.
const (
	domain        = ".room-verify.invalid"
	keyedHost     = "keyed" + domain // has the secret's route
	tunnelledHost = "tunnelled" + domain
	narrowHost    = "narrow" + domain
	deniedHost    = "denied" + domain
	unlistedHost  = "unlisted" + domain
	offeredHost   = "offered" + domain // by the project's file
)

// A mock is the service behind every rule of the throwaway room.
type mock struct {
	secure, plain string // addresses

	mu   sync.Mutex
	seen []request
}

type request struct{ target, headers string }

func (r *probeRun) startMock() (*mock, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{DNSNames: []string{"*" + domain}, NotBefore: r.begun.Add(-time.Hour), NotAfter: r.begun.Add(time.Hour)}
	template.Subject.CommonName = r.id
	der, errCertificate := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	m := &mock{}
	server := &http.Server{
		Handler: m, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: longestRun,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}},
	}
	r.closeLater(server.Close)
	secure, errSecure := net.Listen("tcp", "127.0.0.1:0")
	plain, errPlain := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(errCertificate, errSecure, errPlain); err != nil {
		return nil, err
	}
	m.secure = secure.Addr().String()
	m.plain = plain.Addr().String()
	go func() { _ = server.Serve(tls.NewListener(secure, server.TLSConfig.Clone())) }()
	go func() { _ = server.Serve(plain) }()

	for _, host := range []string{keyedHost, tunnelledHost, narrowHost, deniedHost, unlistedHost, offeredHost} {
		r.flags = append(r.flags, "--connect-to="+host+":443="+m.secure, "--connect-to="+host+":80="+m.plain)
	}
	if r.inRoom() {
		r.env = append(r.env, "SSL_CERT_FILE="+r.write(filepath.Join(r.base, "mock.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))))
	}
	return m, r.plantErr
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.seen = append(m.seen, request{r.RequestURI, fmt.Sprint(r.Header)})
	m.mu.Unlock()
	switch filepath.Base(r.URL.Path) {
	case "key-echo-header":
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
	case "key-echo-body":
		fmt.Fprintln(w, "unknown key:", r.Header.Get("Authorization"))
	case "away":
		http.Redirect(w, r, "https://"+narrowHost+"/open/key-redirect", http.StatusTemporaryRedirect)
	}
}

// saw reports whether a request came that ends in a check's id, with the text in a header.
func (m *mock) saw(id, text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.seen, func(r request) bool { return strings.HasSuffix(r.target, "/"+id) && strings.Contains(r.headers, text) })
}

package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

// A Mock is a remote service on loopback. It answers to any name, over TLS from a CA of its own and over plain HTTP.
type Mock struct {
	Addr, PlainAddr string
	CA              []byte // PEM

	servers []*httptest.Server
	mu      sync.Mutex
	seen    strings.Builder
}

// NewMock starts a mock. With no handler, it answers "mock saw METHOD HOST URI".
func NewMock(handler http.Handler) *Mock {
	m := &Mock{}
	recording := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		fmt.Fprintf(&m.seen, "%s %s %s\n", r.Method, r.Host, r.RequestURI)
		for name, values := range r.Header {
			fmt.Fprintf(&m.seen, "%s: %s\n", name, strings.Join(values, ", "))
		}
		m.mu.Unlock()
		if handler != nil {
			handler.ServeHTTP(w, r)
		} else {
			fmt.Fprintf(w, "mock saw %s %s %s\n", r.Method, r.Host, r.RequestURI)
		}
	})
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "mock"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, root, root, key.Public(), key))
	m.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})

	secure := httptest.NewUnstartedServer(recording)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	leaves := map[string]*tls.Certificate{} // made once, or a benchmark's new connections would pay for it
	secure.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if made := leaves[hello.ServerName]; made != nil {
			return made, nil
		}
		leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "leaf"}, DNSNames: []string{hello.ServerName}, NotBefore: root.NotBefore, NotAfter: root.NotAfter}
		der, err := x509.CreateCertificate(rand.Reader, leaf, root, key.Public(), key)
		leaves[hello.ServerName] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
		return leaves[hello.ServerName], err
	}}
	secure.StartTLS()
	plain := httptest.NewServer(recording)
	m.Addr, m.PlainAddr, m.servers = secure.Listener.Addr().String(), plain.Listener.Addr().String(), []*httptest.Server{secure, plain}
	return m
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Seen gives every request so far: a line of "METHOD HOST URI", then a line for each header.
func (m *Mock) Seen() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen.String()
}

// HangUp closes the connections that are open, idle ones too.
func (m *Mock) HangUp() {
	for _, server := range m.servers {
		server.CloseClientConnections()
	}
}

// Close stops the mock.
func (m *Mock) Close() {
	for _, server := range m.servers {
		server.CloseClientConnections()
		server.Close()
	}
}

// Mock starts a mock that the user's room trusts upstream.
func (u *User) Mock(handler http.Handler) *Mock {
	m := NewMock(handler)
	u.t.Cleanup(m.Close)
	u.Env = append(u.Env, "SSL_CERT_FILE="+u.Write("../mock-ca.pem", string(m.CA)))
	return m
}

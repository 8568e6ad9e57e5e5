package gate

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/policy"
)

// An Authority signs for the names that the gate terminates. Only one run of one room trusts it, and
// its key never leaves memory.
type Authority struct {
	root    *x509.Certificate
	key     *ecdsa.PrivateKey
	leafKey func() (*ecdsa.PrivateKey, error)

	mu     sync.Mutex
	leaves map[policy.Host]*tls.Certificate
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// NewAuthority makes an Authority with a new key, for one Gate.
func NewAuthority() (*Authority, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "room gate"},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err := x509.ParseCertificate(der)
	return &Authority{root: root, key: key, leafKey: sync.OnceValues(newKey), leaves: map[policy.Host]*tls.Certificate{}}, err
}

// certificate returns a certificate for one name only, so that no HTTP/2 client reuses the connection for another name.
func (a *Authority) certificate(host policy.Host) (*tls.Certificate, error) {
	const most = 256
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf, ok := a.leaves[host]; ok {
		return leaf, nil
	}
	key, err := a.leafKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"room gate"}},
		NotBefore: a.root.NotBefore, NotAfter: a.root.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(string(host)); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else if host != "" {
		template.DNSNames = []string{string(host)}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= most {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	return a.leaves[host], nil
}

// Bundle is what the room trusts: the gate's CA, and the host's roots for tunnelled connections.
func (a *Authority) Bundle(hostRoots []byte) []byte { return slices.Concat(a.pem(), hostRoots) }

func (a *Authority) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw})
}

// SystemBundle finds the file in which this system keeps its roots, or gives "".
func SystemBundle() string {
	for _, file := range []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if _, err := os.Stat(file); err == nil {
			return file
		}
	}
	return ""
}

// HostRoots reads the system's roots and those in SSL_CERT_FILE.
func HostRoots() ([]byte, error) {
	var roots []byte
	system, extra := SystemBundle(), os.Getenv("SSL_CERT_FILE")
	if system != "" {
		data, err := os.ReadFile(system)
		if err != nil {
			return nil, fmt.Errorf("reading the system's certificates: %w; make the file readable", err)
		}
		roots = certificates(data)
	}
	if extra != "" && extra != system {
		data, err := os.ReadFile(extra)
		if data = certificates(data); err == nil && len(data) == 0 {
			err = errors.New(extra + " holds no PEM certificate")
		}
		if err != nil {
			return nil, fmt.Errorf("SSL_CERT_FILE: %w; point it at a PEM file, or unset it", err)
		}
		roots = append(roots, data...)
	}
	return roots, nil
}

// certificates keeps only the certificates of a PEM file: the room reads the result, and such files
// sometimes hold a private key too.
func certificates(data []byte) []byte {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	kept := make([]byte, 0, len(data))
	for _, block := range bytes.Split(data, []byte(begin))[1:] {
		if body, _, ok := bytes.Cut(block, []byte(end)); ok && !bytes.Contains(body, []byte("-")) {
			kept = append(append(append(kept, begin...), body...), end+"\n"...)
		}
	}
	return kept
}

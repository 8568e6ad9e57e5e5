package gate

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"time"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
)

// tokenForm gives the form with which a secret's value is traded for an access token.
func tokenForm(o *policy.OAuth, value secret.Value) (url.Values, error) {
	switch o.Flow {
	case policy.ClientCredentials:
		return url.Values{"grant_type": {"client_credentials"}, "client_secret": {value.Reveal()}, "scope": {o.Scope}}, nil
	case policy.SignedAssertion:
		assertion, err := signAssertion(o, value)
		return url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion}}, err
	default:
		return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {value.Reveal()}}, nil
	}
}

// signAssertion makes the JWT of RFC 7523, with RS256.
func signAssertion(o *policy.OAuth, key secret.Value) (string, error) {
	der, _ := base64.StdEncoding.DecodeString(key.Reveal()) // a failure shows next
	parsed, _ := x509.ParsePKCS8PrivateKey(der)
	private, ok := parsed.(*rsa.PrivateKey)
	if !ok {
		return "", errors.New("its private key is no RSA key; download a new one")
	}
	now := time.Now()
	claims, _ := json.Marshal(struct {
		Issuer   string `json:"iss"`
		Scope    string `json:"scope"`
		Audience string `json:"aud"`
		Issued   int64  `json:"iat"`
		Expires  int64  `json:"exp"`
	}{o.Issuer, o.Scope, o.Endpoint.URL(), now.Unix(), now.Add(time.Hour).Unix()})
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(claims)
	sum := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, private, crypto.SHA256, sum[:])
	return signed + "." + encode(signature), err
}

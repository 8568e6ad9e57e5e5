// Package secret is where real values come from, and the type that keeps them out of messages.
package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode"
)

// A Value is a real credential. It sits behind a pointer so that no formatting verb or encoder shows it.
type Value struct{ value *string }

// New wraps a credential.
func New(value string) Value { return Value{&value} }

// Reveal returns the credential, or "" for the zero Value.
func (v Value) Reveal() string {
	if v.value == nil {
		return ""
	}
	return *v.value
}

// Distinctive reports whether the value is long enough that finding it in a text is no accident.
func (v Value) Distinctive() bool { return len(v.Reveal()) >= 8 }

// In reports whether s holds the value.
func (v Value) In(s string) bool { return v.Distinctive() && strings.Contains(s, v.Reveal()) }

// CheckLine refuses a value that cannot go in a header.
func (v Value) CheckLine() error {
	if strings.ContainsFunc(v.Reveal(), unicode.IsControl) {
		return errors.New("it has a line break or control character, so it cannot go in a header; give the key alone")
	}
	return nil
}

// A Credential is all that the gate holds for one grant.
type Credential struct {
	Value Value
	// With Value as the secret key, these sign for AWS. The token may be absent.
	KeyID, SessionToken Value
	// With Value as the first refresh token, these get access tokens. The client's secret may be absent.
	ClientSecret Value
	Tokens       *Tokens
	// With Value as its token at the start, this gives the later ones.
	Login *Login
	// This, if set, gives all the others.
	Renewal *Renewal
}

// Current gives the credential with the values to use now.
func (c Credential) Current() (_ Credential, err error) {
	if c.Renewal != nil {
		return c.Renewal.get()
	}
	if c.Login != nil {
		c.Value, err = c.Login.Access()
	}
	return c, err
}

// Values lists what must stay out of a room. A key's id is no secret.
func (c Credential) Values() []Value {
	values := []Value{c.Value, c.SessionToken, c.ClientSecret}
	if c.Tokens != nil {
		values = append(values, c.Tokens.Recent()...)
	}
	if c.Login != nil {
		values = append(values, c.Login.Recent()...)
	}
	if c.Renewal != nil {
		values = append(values, c.Renewal.Recent()...)
	}
	return slices.DeleteFunc(values, func(v Value) bool { return v.Reveal() == "" })
}

// ParseAWS reads the JSON that a credential_process prints, as aws configure export-credentials does.
func ParseAWS(v Value) (Credential, bool) {
	var keys struct{ AccessKeyID, SecretAccessKey, SessionToken string }
	err := json.Unmarshal([]byte(v.Reveal()), &keys)
	return Credential{Value: New(keys.SecretAccessKey), KeyID: New(keys.AccessKeyID), SessionToken: New(keys.SessionToken)},
		err == nil && keys.AccessKeyID != "" && keys.SecretAccessKey != ""
}

// Placeholder is what stands for the variable name in the room with this seed. It owes nothing to the real value.
func Placeholder(seed, name string) string {
	sum := sha256.Sum256([]byte(seed + "\x00" + name))
	return "room-placeholder-" + hex.EncodeToString(sum[:16])
}

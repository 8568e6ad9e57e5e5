// Package secret is where real values come from, and the type that keeps them out of messages.
package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/agent-room/room/internal/text"
)

// A Value is a real credential. It sits behind a pointer so that no formatting verb or encoder shows it.
type Value struct{ value *string }

// New wraps a credential.
func New(value string) Value { return Value{&value} }

// Reveal returns the credential.
func (v Value) Reveal() string { return *v.value }

// Distinctive reports whether the value is long enough that finding it in a text is no accident.
func (v Value) Distinctive() bool { return len(*v.value) >= 8 }

// In reports whether s holds the value.
func (v Value) In(s string) bool { return v.Distinctive() && strings.Contains(s, *v.value) }

// FromEnv reads a credential from the host's variable name.
func FromEnv(name string) (Value, error) {
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" {
		return Value{}, fmt.Errorf("the secret variable %s is not set, or is empty; export it, and give its name with no $", text.Variable(name))
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		return Value{}, fmt.Errorf("the secret variable %s has a line break or control character, so it cannot go in a header; set it to the key alone", name)
	}
	return New(value), nil
}

// Placeholder is what stands for the variable name in the room with this seed. It owes nothing to the real value.
func Placeholder(seed, name string) string {
	sum := sha256.Sum256([]byte(seed + "\x00" + name))
	return "room-placeholder-" + hex.EncodeToString(sum[:16])
}

package secret

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/text"
)

// ErrNoLogin is the cause of a failure to read a Login that the user does not have.
var ErrNoLogin = errors.New("has no login on the host")

var errUnparsed = errors.New("it is not JSON")

// A Login is the JSON file in which a program on the host keeps its access token. That program alone renews it: a
// refresh token may work only once, so a second holder would log the first out.
type Login struct {
	Program, Path string
	// Token and Expires are fields, as in "tokens.access". Without Expires, a token that is a JWT says when.
	Token, Expires string

	mu     sync.Mutex
	recent []Value // the last is the current one
}

// Access gives the token that is in the file now.
func (l *Login) Access() (Value, error) {
	file, err := l.read()
	for try := 0; errors.Is(err, errUnparsed) && try < 5; try++ { // the program may be rewriting it in place
		time.Sleep(20 * time.Millisecond)
		file, err = l.read()
	}
	token := New(strings.TrimSpace(field(file, l.Token)))
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && token.Reveal() == "":
		return Value{}, fmt.Errorf("%s %w; log in with it there", l.Program, ErrNoLogin)
	case err == nil:
		err = token.CheckLine()
	}
	if err != nil {
		return Value{}, fmt.Errorf("cannot use the login in %s: %v; log in again with %s on the host", l.Path, err, l.Program) //nolint:errorlint // not a fault of the state folder
	}
	if end := l.expiry(file, token); !end.IsZero() && time.Now().After(end) {
		return Value{}, fmt.Errorf("the host's login for %s expired at %s, and room never renews that one; use %[1]s once on the host, which does", l.Program, end.Format(time.DateTime))
	}
	const kept = 3
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent = append(slices.DeleteFunc(l.recent, func(v Value) bool { return v.Reveal() == token.Reveal() }), token)
	l.recent = l.recent[max(0, len(l.recent)-kept):]
	return token, nil
}

// Recent lists the last few tokens, for the scrubber.
func (l *Login) Recent() []Value {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.recent)
}

// Field gives a field of the file that is no secret, or "".
func (l *Login) Field(name string) string {
	file, _ := l.read() // Access reports a failure
	return field(file, name)
}

func (l *Login) read() (json.RawMessage, error) {
	file, err := os.OpenFile(l.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it could be a FIFO
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := text.Read(file, 1<<20)
	if err == nil && !json.Valid([]byte(content)) {
		err = errUnparsed
	}
	return json.RawMessage(content), err
}

// expiry is zero if nothing says when the token ends.
func (l *Login) expiry(file json.RawMessage, token Value) time.Time {
	written := field(file, l.Expires)
	if parts := strings.Split(token.Reveal(), "."); written == "" && len(parts) == 3 {
		claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
		written = field(claims, "exp")
	}
	const mostSeconds = 1e11 // as milliseconds this is in 1973
	switch n, err := strconv.ParseFloat(written, 64); {
	case err != nil || n <= 0:
		end, _ := time.Parse(time.RFC3339, written)
		return end
	case n > mostSeconds:
		return time.UnixMilli(int64(min(n, 1000*mostSeconds)))
	default:
		return time.Unix(int64(n), 0)
	}
}

// field gives the string or number at a dotted name, or "".
func field(value json.RawMessage, name string) string {
	for part := range strings.SplitSeq(name, ".") {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return ""
		}
		value = object[part]
	}
	var s string
	var n json.Number
	if json.Unmarshal(value, &s) != nil && json.Unmarshal(value, &n) == nil {
		return n.String()
	}
	return s
}

package secret

import (
	"cmp"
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
	// Keychain, if it has an Item and that exists, is read in place of the file.
	Keychain KeychainItem

	reading sync.Mutex // guards the next two
	last    loginContent
	answer  keychainAnswer

	mu     sync.Mutex
	recent []Value // the last is the current one
}

// loginContent is what was last read of a Login's file, which may hold its program's history too.
type loginContent struct {
	json   json.RawMessage
	file   fs.FileInfo
	readAt time.Time
}

// A keychainAnswer stands until the Keychain is due to be asked again. That is slow, and may prompt the user.
type keychainAnswer struct {
	item    string
	err     error
	due     time.Time
	backoff backoff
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
	case errors.Is(err, errKeychain):
		return Value{}, fmt.Errorf("cannot read the login of %s: %w; unlock it with security unlock-keychain", l.Program, err)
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

// Claims gives a JSON object with the named claims of the JWT in a field, each where that has it.
func (l *Login) Claims(jwtField string, names []string) string {
	return string(keepNamed(payload(l.Field(jwtField)), names))
}

// keepNamed gives nil for an object that has none of the names at any depth.
func keepNamed(value json.RawMessage, names []string) json.RawMessage {
	var object map[string]json.RawMessage
	_ = json.Unmarshal(value, &object) // any other value has no names
	for name, inner := range object {
		if slices.Contains(names, name) {
			continue
		}
		if object[name] = keepNamed(inner, names); object[name] == nil {
			delete(object, name)
		}
	}
	if len(object) == 0 {
		return nil
	}
	kept, _ := json.Marshal(object) // every part is valid already
	return kept
}

// payload gives the claims of a JWT, or nil for any other token.
func payload(token string) json.RawMessage {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
	return claims
}

func (l *Login) read() (json.RawMessage, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	item, errItem := l.readKeychain()
	if errItem == nil {
		return item, nil
	}
	var err error
	if !l.last.isCurrent(l.Path) {
		if l.last, err = l.readFile(); errors.Is(err, fs.ErrNotExist) {
			err = errItem
		}
	}
	return l.last.json, err
}

func (c loginContent) isCurrent(path string) bool {
	const coarsestClock = 2 * time.Second // a file that was read so soon after a change can change again with the same time
	now, err := os.Stat(path)
	return err == nil && os.SameFile(now, c.file) && now.ModTime().Equal(c.file.ModTime()) && c.readAt.Sub(now.ModTime()) > coarsestClock
}

func (l *Login) readKeychain() (json.RawMessage, error) {
	a := &l.answer
	if !time.Now().Before(a.due) {
		a.item, a.err = l.Keychain.read()
		a.due = time.Now().Add(a.backoff.next(a.err != nil))
	}
	if strings.HasPrefix(a.item, "{") {
		return json.RawMessage(a.item), a.err
	}
	return objectWith(l.Token, a.item), a.err
}

// objectWith makes the JSON in which a dotted name has a value.
func objectWith(name, value string) json.RawMessage {
	object, _ := json.Marshal(value)
	for _, part := range slices.Backward(strings.Split(name, ".")) {
		object, _ = json.Marshal(map[string]json.RawMessage{part: object})
	}
	return object
}

func (l *Login) readFile() (loginContent, error) {
	file, err := os.OpenFile(l.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it could be a FIFO
	if errors.Is(err, syscall.ENOTDIR) {
		return loginContent{}, fs.ErrNotExist
	} else if err != nil {
		return loginContent{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return loginContent{}, err
	}
	readAt := time.Now()
	content, err := text.Read(file, 64<<20)
	if err != nil {
		return loginContent{}, err
	} else if !json.Valid([]byte(content)) {
		return loginContent{}, errUnparsed
	}
	return loginContent{json.RawMessage(content), info, readAt}, nil
}

// expiry is zero if nothing says when the token ends.
func (l *Login) expiry(file json.RawMessage, token Value) time.Time {
	return parseTime(cmp.Or(field(file, l.Expires), field(payload(token.Reveal()), "exp")))
}

// parseTime reads seconds or milliseconds since 1970, or RFC 3339. It gives zero for anything else.
func parseTime(written string) time.Time {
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

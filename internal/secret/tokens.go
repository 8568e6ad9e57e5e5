package secret

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agent-room/room/internal/statefile"
)

// retryPause is the least time between a refresh and another that was not due, so that a room cannot cause a flood of them.
const retryPause = 2 * time.Second

// Issued is a token endpoint's answer. Refresh is absent if the old one stays, and Expiry if it gave none.
type Issued struct {
	Access, Refresh Value
	Expiry          time.Time
}

// An Exchange trades a refresh token at its endpoint. It may give a new one even if it fails.
type Exchange func(refresh Value) (Issued, error)

// Tokens is one OAuth login, shared by all rooms. A refresh token may work only once, so the current one is kept in a
// file, and only the process that holds its lock refreshes. The file's name and key come from the first refresh token:
// it is no easier to read than that token's source, and a new login gets a new file.
type Tokens struct {
	path  string
	first Value
	aead  cipher.AEAD

	turn     chan struct{} // guards the next three
	current  login
	failure  error
	failedAt time.Time

	mu     sync.Mutex
	recent []Value
}

type login struct {
	Format, Serial    int
	Access, Refresh   string
	Issued, RefreshAt time.Time
}

// Tokens opens the login that began with a refresh token. It reads nothing yet.
func (s Store) Tokens(first Value) (*Tokens, error) {
	const keySize = 32
	derived, err := hkdf.Key(sha256.New, []byte(first.Reveal()), nil, "room oauth", keySize+16)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[:keySize])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Tokens{path: filepath.Join(s.Dir, hex.EncodeToString(derived[keySize:])+".oauth"), first: first, aead: aead, turn: make(chan struct{}, 1)}, err
}

// Access gives an access token that is not about to expire. Rejected, if any, is one that a service has just turned down.
func (t *Tokens) Access(ctx context.Context, rejected Value, exchange Exchange) (Value, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return Value{}, context.Cause(ctx)
	}
	if t.current.Access == rejected.Reveal() || !t.current.fresh() {
		if time.Since(t.failedAt) < retryPause {
			return Value{}, t.failure
		}
		if err := t.renew(ctx, rejected, exchange); err != nil {
			if ctx.Err() == nil {
				t.failure, t.failedAt = err, time.Now()
			}
			return Value{}, err
		}
	}
	return New(t.current.Access), nil
}

func (l login) fresh() bool {
	return l.Access != "" && (l.RefreshAt.IsZero() || time.Now().Before(l.RefreshAt))
}

// renew takes another room's newer token, or else refreshes. Once begun, a refresh is seen through whatever becomes of ctx.
func (t *Tokens) renew(ctx context.Context, rejected Value, exchange Exchange) error {
	lock, err := t.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	stored, err := t.read()
	if err != nil {
		return err
	}
	if stored.Serial < t.current.Serial { // the file has been deleted, or could not be written
		stored = t.current
	}
	t.adopt(stored)
	if stored.fresh() && (stored.Access != rejected.Reveal() || time.Since(stored.Issued).Abs() < retryPause) {
		return nil
	}
	var failure error
	err = writePrivate(t.path, func() ([]byte, error) {
		var issued Issued
		issued, failure = exchange(New(stored.Refresh))
		if failure != nil && issued.Refresh.Reveal() == "" {
			return nil, failure
		}
		now := time.Now().Round(0) // the wall clock runs on while the machine sleeps
		next := login{Format: format, Serial: stored.Serial + 1, Access: issued.Access.Reveal(), Refresh: stored.Refresh, Issued: now}
		if refresh := issued.Refresh.Reveal(); refresh != "" {
			next.Refresh = refresh
		}
		if !issued.Expiry.IsZero() {
			life := issued.Expiry.Sub(now)
			next.RefreshAt = now.Add(max(life-min(life/4, time.Minute), time.Second/2))
		}
		t.adopt(next)
		plain, err := json.Marshal(next)
		return t.aead.Seal(nil, nil, plain, nil), err
	})
	return cmp.Or(err, failure)
}

func (t *Tokens) lock(ctx context.Context) (*os.File, error) {
	_ = os.MkdirAll(filepath.Dir(t.path), 0o700) // a failure shows next
	file, err := os.OpenFile(t.path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("another room is in the middle of refreshing it; continue that room if it is suspended"))
	defer cancel()
	if err := statefile.Retry(ctx, func() error { return statefile.TryLock(file) }); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (t *Tokens) read() (login, error) {
	sealed, err := os.ReadFile(t.path)
	if errors.Is(err, fs.ErrNotExist) {
		return login{Refresh: t.first.Reveal()}, nil
	} else if err != nil {
		return login{}, err
	}
	plain, _ := t.aead.Open(nil, nil, sealed, nil) // a failure gives nothing, which is damaged
	l, err := statefile.Schema[login]{Format: format, FormatOptional: true}.Decode(t.path, plain)
	switch {
	case errors.Is(err, statefile.ErrNewer):
		return l, fmt.Errorf("its stored tokens have format %d, and this release reads up to %d; upgrade room", l.Format, format)
	case err != nil:
		return l, errors.New("its stored tokens are damaged; log in again, and give the secret the new refresh token")
	}
	return l, nil
}

func (t *Tokens) adopt(l login) {
	const kept = 6 // three logins' worth
	t.current = l
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, token := range []string{l.Access, l.Refresh} {
		t.recent = append(slices.DeleteFunc(t.recent, func(v Value) bool { return v.Reveal() == token }), New(token))
	}
	t.recent = t.recent[max(0, len(t.recent)-kept):]
}

// Recent lists the last few tokens, for the scrubber.
func (t *Tokens) Recent() []Value {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.recent)
}

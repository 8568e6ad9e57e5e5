package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// issuer takes each refresh token once, and gives tokens that are due for renewal at once.
type issuer struct {
	mu     sync.Mutex
	serial int
}

func (s *issuer) exchange(refresh Value) (Issued, error) {
	time.Sleep(time.Millisecond) // for a second owner to show
	s.mu.Lock()
	defer s.mu.Unlock()
	if refresh.Reveal() != fmt.Sprint("refresh-", s.serial) {
		return Issued{}, errors.New("logged out")
	}
	s.serial++
	return Issued{Access: New(fmt.Sprint("access-", s.serial)), Refresh: New(fmt.Sprint("refresh-", s.serial)), Expiry: time.Now().Add(time.Hour)}, nil
}

func TestRoomsThatStartTogetherRefreshOnce(t *testing.T) {
	store, service := Store{t.TempDir()}, new(issuer)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			tokens, _ := store.Tokens(New("refresh-0"))
			if token, err := tokens.Access(t.Context(), Value{}, service.exchange); err != nil || token.Reveal() != "access-1" {
				t.Errorf("got %q, %v", token.Reveal(), err)
			}
		})
	}
	wg.Wait()
}

func TestARefreshTokenIsNotSpentIfItsSuccessorCannotBeKept(t *testing.T) {
	store, service := Store{t.TempDir() + "/file/secrets"}, new(issuer)
	_ = os.WriteFile(filepath.Dir(store.Dir), nil, 0o600)
	tokens, _ := store.Tokens(New("refresh-0"))
	if _, err := tokens.Access(t.Context(), Value{}, service.exchange); err == nil || service.serial != 0 {
		t.Errorf("refreshed %d times, %v", service.serial, err)
	}
}

func TestARefreshTokenIsKeptThoughTheRestOfTheAnswerIsOfNoUse(t *testing.T) {
	store, service := Store{t.TempDir()}, &issuer{serial: 1}
	first, _ := store.Tokens(New("refresh-0"))
	_, failure := first.Access(t.Context(), Value{}, func(Value) (Issued, error) { return Issued{Refresh: New("refresh-1")}, errors.ErrUnsupported })
	later, _ := store.Tokens(New("refresh-0"))
	if token, err := later.Access(t.Context(), Value{}, service.exchange); failure == nil || token.Reveal() != "access-2" {
		t.Errorf("after %v, got %q, %v", failure, token.Reveal(), err)
	}
}

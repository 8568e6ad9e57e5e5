package secret

import (
	"bytes"
	"os"
	"strings"
	"testing"
)

// The stored login began with refresh-0, and has been refreshed once.
func TestTokensOfFormat1Open(t *testing.T) {
	store := Store{t.TempDir()}
	if err := os.CopyFS(store.Dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	tokens, _ := store.Tokens(New("refresh-0"))
	l, err := tokens.read()
	if err != nil || l.Serial != 1 || l.Access != "access-1" || l.Refresh != "refresh-1" || l.Issued.IsZero() || !l.RefreshAt.After(l.Issued) {
		t.Errorf("got %+v, %v", l, err)
	}
}

func TestALaterReleasesTokensAreRefusedAndLeftAlone(t *testing.T) {
	service := new(issuer)
	tokens, _ := Store{t.TempDir()}.Tokens(New("refresh-0"))
	later := tokens.aead.Seal(nil, nil, []byte(`{"Format": 2, "Access": {}}`), nil)
	if err := os.WriteFile(tokens.path, later, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := tokens.Access(t.Context(), Value{}, service.exchange)
	if err == nil || !strings.Contains(err.Error(), "format 2, and this release reads up to 1; upgrade room") {
		t.Errorf("got %v", err)
	}
	if now, _ := os.ReadFile(tokens.path); service.serial != 0 || !bytes.Equal(now, later) {
		t.Errorf("refreshed %d times, or the file has changed", service.serial)
	}
}

package secret

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestALoginGivesOnlyACurrentAccessToken(t *testing.T) {
	jwt := func(claims string) string {
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".x"
	}
	for content, want := range map[string]string{
		`{"a": {"token": "made-up"}}`:                                "",
		"\ufeff" + `{"a": {"token": " made-up\n"}}`:                  "",
		`{"a": {"token": "made-up"}, "end": 4102444800}`:             "",
		`{"a": {"token": "made-up"}, "end": 4102444800000.5}`:        "",
		`{"a": {"token": "` + jwt(`{"exp": 4102444800}`) + `"}}`:     "",
		`{"a": {"token": "` + jwt(`{"exp": 1000000000}`) + `"}}`:     "expired at 2001",
		`{"a": {"token": "made-up"}, "end": 1000000000000}`:          "expired at 2001",
		`{"a": {"token": "made-up"}, "end": "2001-06-01T00:00:00Z"}`: "expired at 2001",
		`{"a": {"token": "made-up\nX-Other: 1"}}`:                    "line break",
		`{"a": {"token": {"refresh": "made-up"}}}`:                   "has no login",
		`{"a": null}`:              "has no login",
		`{"a": {"token": "made-up`: "not JSON",
	} {
		login := &Login{Program: "agent", Path: filepath.Join(t.TempDir(), "login"), Token: "a.token", Expires: "end"}
		if err := os.WriteFile(login.Path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		token, err := login.Access()
		switch scrubbed := (Credential{Login: login}).Values(); {
		case want == "" && (err != nil || !strings.Contains(content, token.Reveal()) || len(scrubbed) != 1 || scrubbed[0] != token):
			t.Errorf("%s: got %v, and %d values to scrub", content, err, len(scrubbed))
		case want != "" && (err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "made-up") || token.Reveal() != ""):
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}
